//! Workbooks as other programs save them.
//!
//! Those in `workbooks/` are one workbook that openpyxl 3.1 wrote, in both date systems, and that LibreOffice 7.4 saved
//! again. Its table begins at B4 under a merged title, and has a merged region, an empty row and comments. An empty
//! sheet and the hidden sheet `Lists` follow.

use serde_json::json;

use super::*;
use crate::support::assert_mentions;

fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(format!("{}/tests/intake/workbooks/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn rig(model: &Mock) -> Rig {
    let rig = Rig::new(&config(model, "").replace("{{ input.text }}", "{{ input.order_id }} {{ input.due }}"));
    rig.write("orders.xlsx", fixture("openpyxl.xlsx"));
    rig
}

fn orders() -> Value {
    json!([
        {"order_id": "A-1", "Region": "North", "Code": "007", "Amount": 0.3, "due": "2026-01-01",
         "At": "2026-03-04T09:30:15", "Time": "09:30:00", "Took": "36:05:00", "Paid": true,
         "Note": "two  spaces\nand a <line> & ñ 🙂", "Share": 0.15, "Inv": "INV-0007"},
        {"order_id": "A-2", "Region": "North", "Code": "123", "Amount": 1234567890123u64, "due": "1999-12-31",
         "At": "2026-03-04T23:59:59", "Time": "00:00:00", "Took": "00:01:00", "Paid": false,
         "Note": " lead\ttab", "Share": 1, "Inv": "INV-12345"},
        {"order_id": "A-3", "Region": "South", "Code": "007", "Amount": -12.5, "due": "",
         "At": "", "Time": "", "Took": "", "Paid": "", "Note": "=not", "Share": "", "Inv": ""},
    ])
}

fn inputs(jobs: &[Value]) -> Value {
    jobs.iter().map(|job| job["input"].clone()).collect()
}

#[test]
fn every_programs_copy_has_the_same_rows_and_is_the_same_batch() {
    let model = model();
    let rig = rig(&model);
    for name in ["openpyxl.xlsx", "openpyxl-1904.xlsx", "libreoffice.xlsx", "libreoffice.ods"] {
        rig.write(name, fixture(name));
        assert_eq!(inputs(&rig.ask(&["run", "a", "--file", name, "--batch", "b"])), orders(), "{name}");
    }
    assert_eq!(model.count(), 3);
}

#[test]
fn an_xls_differs_only_in_its_padded_numbers_and_needs_no_name() {
    let mut expected = orders();
    for (row, code, invoice) in [(0, 7, 7), (1, 123, 12345)] {
        (expected[row]["Code"], expected[row]["Inv"]) = (code.into(), invoice.into());
    }
    let ran = run_with_stdin(&rig(&model()), &["--json", "run", "a", "--file", "-"], fixture("libreoffice-1904.xls"));
    assert_eq!(inputs(&ran.values()), expected, "{ran:?}");
}

#[test]
fn keys_and_an_edited_prompt_work_as_they_do_for_csv() {
    let model = model();
    let rig = rig(&model);
    let run = ["run", "a", "--file", "orders.xlsx", "--key-field", "Order ID"];
    assert_eq!(column(&rig.ask(&run), "key"), ["A-1", "A-2", "A-3"]);
    rig.write("config.toml", rig.read("config.toml").replace("input.due", "input.region"));
    assert_eq!(column(&rig.ask(&run), "output")[0], "done A-1 2026-01-01");
    let clash = rig.fails(1, &["run", "a", "--file", "orders.xlsx", "--key-field", "region"]);
    assert_mentions(&clash.stderr, &["orders.xlsx, row 6: the key `North`", "on row 5"]);
    assert_eq!(model.count(), 3);
}

#[test]
fn a_workbook_that_cannot_be_read_is_named_before_anything_is_paid_for() {
    let model = model();
    let (rig, whole) = (rig(&model), fixture("openpyxl.xlsx"));
    for (bytes, flags, cause) in [
        (&fixture("locked.xlsx")[..], &[][..], "password"),
        (&whole[..whole.len() / 2], &[], "damaged or incomplete"),
        (&fixture("libreoffice-1904.xls")[..3000], &[], "damaged or incomplete"),
        (b"", &[], "it is empty"),
        (b"<html><table></table></html>", &[], "a web page"),
        (&whole, &["--sheet", "March"], "no sheet `March`; its sheets are `Orders & co`, `Empty`, `Lists`"),
        (&whole, &["--sheet", "lists"], "row 1: this is the only row"),
        (b"order_id,due\n1,2\n", &["--sheet", "March"], "takes no --sheet"),
    ] {
        rig.write("bad.xlsx", bytes);
        let ran = rig.fails(2, &[&["run", "a", "--file", "bad.xlsx"], flags].concat());
        assert_mentions(&ran.stderr, &["bad.xlsx", cause]);
    }
    assert_mentions(&rig.fails(2, &["run", "b", "--file", "orders.xlsx"]).stderr, &["no task `b`"]);
    assert_eq!((model.count(), jobs(&rig).len()), (0, 0));
}
