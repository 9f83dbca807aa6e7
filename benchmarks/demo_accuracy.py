"""How often the demo's desk does the right thing on the embedded model.

The messages are model-written and model-labelled. The desk's prompts were not tuned on them.
"""

import asyncio
import statistics
import time

from batonpass import RunConfig, Runner
from batonpass.cli.support_desk import open_ticket, triage
from batonpass.models.local import LocalModel

REFUNDS = [
    "I'd like to be refunded for this purchase.",
    "The left speaker is dead. Can I get my money back?",
    "Wrong size, how do I return it?",
    "refund pls",
    "I changed my mind about order 88412, please reimburse me.",
    "This is junk and I'm not paying for it.",
    "商品有瑕疵，麻烦帮我退款",
    "买错了，可以退货吗？",
    "七天无理由退货怎么操作",
    "我不想要了，钱能退回来吗",
    "订单 88412 请办理退款",
    "这东西根本不能用，还我钱",
]
ORDERS = [
    "Could you tell me where my delivery is?",
    "Did order 88412 leave the warehouse?",
    "Will it get here before Friday?",
    "track my package",
    "I ordered ten days ago and I'm still waiting.",
    "The courier never showed up.",
    "请问我的包裹现在在哪里？",
    "大概几天能收到？",
    "订单 88412 的物流信息查一下",
    "都三天了怎么还不发货",
    "周五之前能送到吗",
    "我买的东西一直没收到",
]


async def main() -> None:
    config = RunConfig(model=LocalModel(), tracing_disabled=True)
    await LocalModel().load()
    right, seconds = {"en": [], "zh": []}, []
    for message in REFUNDS + ORDERS:
        ticket, start = open_ticket(message), time.perf_counter()
        result = await Runner.run(triage, message, context=ticket, run_config=config)
        seconds.append(time.perf_counter() - start)
        done = ticket.contact_recorded, bool(ticket.refunded), ticket.parcel_tracked
        correct = done == (True, message in REFUNDS, message in ORDERS)
        right[ticket.language].append(correct)
        print("right" if correct else "WRONG", message, "->", result.final_output, flush=True)
    for language, verdicts in right.items():
        print(f"{language}: {sum(verdicts)} of {len(verdicts)}")
    print(f"median: {statistics.median(seconds):.1f} s a message")


asyncio.run(main())
