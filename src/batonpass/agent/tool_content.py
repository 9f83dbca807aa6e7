"""What a tool returns to show the model text, an image or a file as a content part."""

from typing import Literal, NotRequired, Self, TypeAlias, TypedDict

from pydantic import BaseModel, model_validator

ImageDetail: TypeAlias = Literal["low", "high", "auto"]


class ToolOutputText(BaseModel):
    type: Literal["text"] = "text"
    text: str


class ToolOutputImage(BaseModel):
    """An image by URL, data URL or uploaded file."""

    type: Literal["image"] = "image"
    image_url: str | None = None
    file_id: str | None = None
    detail: ImageDetail | None = None

    @model_validator(mode="after")
    def check_at_least_one_required_field(self) -> Self:
        if self.image_url is None and self.file_id is None:
            raise ValueError("An image needs image_url or file_id")
        return self


class ToolOutputFileContent(BaseModel):
    """A file by base64 data, URL or uploaded file."""

    type: Literal["file"] = "file"
    file_data: str | None = None
    file_url: str | None = None
    file_id: str | None = None
    filename: str | None = None

    @model_validator(mode="after")
    def check_at_least_one_required_field(self) -> Self:
        if self.file_data is None and self.file_url is None and self.file_id is None:
            raise ValueError("A file needs file_data, file_url or file_id")
        return self


class ToolOutputTextDict(TypedDict):
    type: Literal["text"]
    text: str


class ToolOutputImageDict(TypedDict):
    type: Literal["image"]
    image_url: NotRequired[str]
    file_id: NotRequired[str]
    detail: NotRequired[ImageDetail]


class ToolOutputFileContentDict(TypedDict):
    type: Literal["file"]
    file_data: NotRequired[str]
    file_url: NotRequired[str]
    file_id: NotRequired[str]
    filename: NotRequired[str]


CONTENT_TYPES: dict[str, type[BaseModel]] = {
    "text": ToolOutputText,
    "image": ToolOutputImage,
    "file": ToolOutputFileContent,
}
