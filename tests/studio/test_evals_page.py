from playwright.async_api import expect

from batonpass.evals import Archive, Case, evaluate
from tests.support.obedient import Shop

MARKUP = "<img src=x onerror=alert(1)> 退款"


async def test_a_report_leads_from_its_matrix_to_a_trace(page, studio, store):
    await page.goto(f"{studio}#/evals")
    await expect(page.locator("main")).to_contain_text("No evals yet")
    cases = [Case("transfer_to_orders track", "Orders"), Case(MARKUP, "Refunds")]
    Archive().add(await evaluate(Shop().triage, cases, compare_merged=True))
    (store.path.parent / "evals" / "damaged.json").write_text("{")
    await page.reload()
    await page.locator("a.row", has_text="50%").click()
    await expect(page.locator(".comparison")).to_contain_text("within noise")
    await expect(page.locator(".eval-runs a.row strong")).to_have_text([MARKUP])
    await page.get_by_title("Expected Orders, reached Orders").click()
    await page.locator(".eval-runs a.row", has_text="transfer_to_orders").click()
    await page.wait_for_url("**/traces/trace_*")
    await expect(page.locator("main")).to_contain_text("eval_case")
