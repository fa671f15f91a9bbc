use std::io::{Cursor, Write};

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};
use zip::write::{SimpleFileOptions, ZipWriter};

use super::*;
use crate::intake::rows::Format;

fn package(parts: &[(impl AsRef<str>, String)]) -> Vec<u8> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, xml) in parts {
        let options = SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
        zip.start_file(name.as_ref(), options).unwrap();
        zip.write_all(xml.as_bytes()).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

/// `settings` are elements of the workbook. Styles 1 to 4 are a date, a duration, a postcode and a number with a unit.
fn xlsx_of(settings: &str, sheets: &[String]) -> Vec<u8> {
    let link = |id: usize, kind: &str, to: &str| {
        let kinds = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
        format!(r#"<Relationship Id="r{id}" Type="{kinds}/{kind}" Target="{to}"/>"#)
    };
    let each = |element: &dyn Fn(usize) -> String| (1..=sheets.len()).map(element).collect::<String>();
    let listed = each(&|n| format!(r#"<sheet name="S{n}" sheetId="{n}" r:id="r{n}"/>"#));
    let links = each(&|n| link(n, "worksheet", &format!("worksheets/{n}.xml")));
    let styles = r#"<styleSheet><numFmts><numFmt numFmtId="164" formatCode="00000\-0000"/>
        <numFmt numFmtId="165" formatCode="[$-1009]0&quot; per 100 days&quot;"/></numFmts><cellXfs><xf numFmtId="0"/>
        <xf numFmtId="14"/><xf numFmtId="46"/><xf numFmtId="164"/><xf numFmtId="165"/></cellXfs></styleSheet>"#;
    let mut parts = Vec::from(
        [
            ("[Content_Types].xml", "<Types/>".into()),
            ("_rels/.rels", format!("<Relationships>{}</Relationships>", link(0, "officeDocument", "xl/workbook.xml"))),
            ("xl/_rels/workbook.xml.rels", format!("<Relationships>{links}</Relationships>")),
            ("xl/workbook.xml", format!("<workbook>{settings}<sheets>{listed}</sheets></workbook>")),
            ("xl/styles.xml", styles.into()),
        ]
        .map(|(name, xml)| (name.to_owned(), xml)),
    );
    parts.extend((1..).zip(sheets).map(|(n, xml)| (format!("xl/worksheets/{n}.xml"), xml.clone())));
    package(&parts)
}

/// Cells are parted by `|`. Each is a number, a text, or XML as it stands. The sheet claims to fill the whole grid.
fn sheet(rows: &[&str], merged: &[&str]) -> String {
    let cell = |cell: &str| match cell {
        "" => "<c/>".into(),
        _ if cell.starts_with('<') => cell.into(),
        _ if cell.parse::<f64>().is_ok() => format!("<c><v>{cell}</v></c>"),
        _ => format!(r#"<c t="inlineStr"><is><t>{cell}</t></is></c>"#),
    };
    let rows: String =
        rows.iter().map(|row| format!("<row>{}</row>", String::from_iter(row.split('|').map(cell)))).collect();
    let merged: String = merged.iter().map(|area| format!(r#"<mergeCell ref="{area}"/>"#)).collect();
    format!(
        r#"<worksheet><dimension ref="A1:XFD1048576"/><sheetData>{rows}</sheetData><mergeCells>{merged}</mergeCells></worksheet>"#
    )
}

fn xlsx(rows: &[&str], merged: &[&str]) -> Vec<u8> {
    xlsx_of("", &[sheet(rows, merged)])
}

/// Under a header that names `a` and `b`.
fn ods(rows: &str) -> Vec<u8> {
    let name =
        |name| format!(r#"<table:table-cell office:value-type="string"><text:p>{name}</text:p></table:table-cell>"#);
    let header = format!("<table:table-row>{}{}</table:table-row>", name("a"), name("b"));
    package(&[
        ("mimetype", "application/vnd.oasis.opendocument.spreadsheet".into()),
        ("META-INF/manifest.xml", "<manifest:manifest/>".into()),
        (
            "content.xml",
            format!(r#"<office:body><table:table table:name="S">{header}{rows}</table:table></office:body>"#),
        ),
    ])
}

/// An OpenDocument row of one cell.
fn repeated(rows: u32, columns: u32, attributes: &str) -> String {
    format!(
        r#"<table:table-row table:number-rows-repeated="{rows}">
            <table:table-cell table:number-columns-repeated="{columns}" {attributes}/></table:table-row>"#
    )
}

const SEVEN: &str = r#"office:value-type="float" office:value="7""#;

fn rows_of(file: &[u8], sheet: Option<&str>, needed: &[&str], every_row: bool) -> Result<Value, String> {
    let selection = Selection { sheet, reads_whole_rows: needed.is_empty(), largest: LARGEST_UNPACKED };
    let (needed, mut rows) = (&needed.iter().map(|field| field.to_string()).collect(), Vec::new());
    let reading = Reading { format: Format::Unknown, encoding: None, needed, every_row };
    read(Cursor::new(file), selection, reading, &mut |row| {
        rows.push(row.value.to_value());
        Ok(())
    })?;
    Ok(rows.into())
}

fn rows(file: &[u8], needed: &[&str]) -> Result<Value, String> {
    rows_of(file, None, needed, false)
}

#[track_caller]
fn assert_refused(file: &[u8], start: &str) {
    let why = rows(file, &[]).unwrap_err();
    assert!(why.starts_with(start), "{why}");
}

#[test]
fn the_same_rows_come_from_every_layout() {
    let expected = Ok(json!([{"id": 1, "name": "Ana", "city": "Lugo"}, {"id": 2, "name": "Bo", "city": "Lugo"}]));
    for (layout, merged) in [
        (&["id|name|city", "1|Ana|Lugo", "| |", "2|Bo|Lugo"][..], &[][..]),
        (&["", "|Customers", "", "|id|name|city", "|1|Ana|Lugo", "|2|Bo|Lugo"], &[]),
        (&["|Customers", "", "id|name|city", "1|Ana|Lugo", "2|Bo|left under the merge"], &["B1:C2", "C4:C5"]),
        (&["id|Customer", "|name|city", "1|Ana|Lugo", "2|Bo|Lugo"], &["A1:A2", "B1:C1"]),
        (&["id|name||city", "", "1|Ana||Lugo", "", "2|Bo"], &["A1:A2", "B1:C2", "D1:D2", "A3:A4", "B3:C4", "D3:D5"]),
    ] {
        for needed in [&[][..], &["id"], &["name", "city"]] {
            assert_eq!(rows(&xlsx(layout, merged), needed), expected, "{layout:?} for {needed:?}");
        }
    }
}

#[test]
fn a_number_is_what_its_format_makes_of_it() {
    for (style, number, in_1900, in_1904) in [
        (0, "0.30000000000000004", json!(0.3), None),
        (0, "4111111111111111", json!(4111111111111111u64), None),
        (1, "46023", json!("2026-01-01"), Some("2030-01-02")),
        (1, "46023.9999999999", json!("2026-01-02"), Some("2030-01-03")),
        (1, "59", json!("1900-02-28"), Some("1904-02-29")),
        (1, "-365", json!("1898-12-30"), Some("1903-01-01")),
        (1, "0.395833333333333", json!("09:30:00"), None),
        (1, "20260101", json!(20260101), None),
        (2, "-1.5", json!("-36:00:00"), None),
        (3, "21340001", json!("02134-0001"), None),
        (4, "7", json!(7), None),
    ] {
        let sheets = [sheet(&["a", &format!(r#"<c s="{style}"><v>{number}</v></c>"#)], &[])];
        let read = |settings| rows(&xlsx_of(settings, &sheets), &[]).unwrap()[0]["a"].clone();
        assert_eq!(read(""), in_1900);
        assert_eq!(read(r#"<workbookPr date1904="1"/>"#), in_1904.map_or(in_1900, Value::from));
    }
}

#[test]
fn a_formula_is_its_saved_result_and_one_with_none_matters_where_it_is_read() {
    let with = |settings, cell: &str| xlsx_of(settings, &[sheet(&["a|b", &format!("1|{cell}")], &[])]);
    let (zero, from_a_library) = ("<c><f>A2-1</f><v>0</v></c>", r#"<calcPr fullCalcOnLoad="1"/>"#);
    assert_eq!(rows(&with("", zero), &[]), Ok(json!([{"a": 1, "b": 0}])));
    assert_eq!(rows(&with("", r#"<c t="str"><f>T(1)</f><v></v></c>"#), &[]), Ok(json!([{"a": 1, "b": ""}])));
    for file in [with("", "<c><f>A2</f><v/></c>"), with(from_a_library, zero)] {
        assert_refused(&file, "row 2: B2 is a formula that was saved without its result");
        assert!(rows_of(&file, None, &["b"], true).is_err());
        assert_eq!(rows(&file, &["a"]), Ok(json!([{"a": 1, "b": ""}])));
    }
    assert_refused(&ods(&repeated(1, 1, r#"table:formula="of:=1""#)), "row 2: this looks like a row of formulas");
}

#[test]
fn an_error_is_refused_where_it_is_read_unless_every_row_is_wanted() {
    let file = xlsx(&["a|b", r#"1|<c t="e"><f>1/0</f><v>#DIV/0!</v></c>"#], &[]);
    assert_refused(&file, "row 2: B2 has the error #DIV/0!");
    for read in [rows(&file, &["a"]), rows_of(&file, None, &["b"], true)] {
        assert_eq!(read, Ok(json!([{"a": 1, "b": "#DIV/0!"}])));
    }
    let cell = r#"<table:table-cell office:value-type="string" office:string-value="" calcext:value-type="error">"#;
    let row = format!("<table:table-row>{cell}<text:p>#N/A</text:p></table:table-cell></table:table-row>");
    assert_refused(&ods(&row), "row 2: A2 has the error #N/A");
}

#[test]
fn a_row_that_is_about_the_table_is_pointed_out() {
    for (last, merged, what) in [
        ("|Total|5", &[][..], "row 4: this looks like a row of totals"),
        ("||5", &[], "row 4: this looks like a row of totals"),
        ("|id|amount", &[], "row 4: this looks like the header again"),
        ("|Exported on Monday", &[], "row 4: this looks like a note"),
        ("|April", &["B4:C4"], "row 4: this looks like a heading across the table"),
        (r#"<c r="XFD1048576"><v>1</v></c>"#, &[], "row 1048576: this looks like a note beside the table"),
    ] {
        let file = xlsx(&["|id|amount", "|a1|2", "|a2|3", last], merged);
        assert_refused(&file, what);
        assert!(rows_of(&file, None, &[], true).is_ok());
    }
}

#[test]
fn a_note_beside_one_column_is_not_taken_for_its_header() {
    let file = xlsx(&["text", "first", "second|check this", "third"], &[]);
    assert_refused(&file, "row 1: this is either a title or the header of one column");
    assert_eq!(rows(&file, &["text"]).unwrap()[1], json!({"text": "second", "column_2": "check this"}));
}

#[test]
fn a_sheet_is_chosen_only_where_there_is_no_doubt() {
    let (empty, filled) = (sheet(&["|"], &[]), |value| sheet(&["a", value], &[]));
    assert_eq!(rows(&xlsx_of("", &[empty.clone(), filled("1")]), &[]), Ok(json!([{"a": 1}])));
    let file = xlsx_of("", &[filled("1"), empty.clone(), filled("3")]);
    assert_refused(&file, "it has several sheets (`S1`, `S3`); choose one with --sheet");
    assert_eq!(rows_of(&file, Some("s3"), &[], false), Ok(json!([{"a": 3}])));
    assert_eq!(rows(&xlsx_of("", &[empty]), &["a"]), Ok(json!([])));
}

#[test]
fn repeats_are_written_out_only_if_they_are_filled_and_within_the_limit() {
    let file = ods(&[repeated(1_000_000, 16_384, ""), repeated(2, 2, SEVEN), repeated(u32::MAX, 16_384, "")].concat());
    assert_eq!(rows(&file, &[]), Ok(json!([{"a": 7, "b": 7}, {"a": 7, "b": 7}])));
    for (rows, columns) in [(1_000_000, 16_384), (1, u32::MAX), (u32::MAX, 1)] {
        assert_refused(&ods(&repeated(rows, columns, SEVEN)), "row 2: a sheet has at most");
    }
}

#[test]
fn a_package_is_checked_before_it_is_read() {
    let file = xlsx(&["a", "12345"], &[]);
    let find = |bytes: &[u8]| file.windows(bytes.len()).rposition(|window| window == bytes).unwrap();
    let changed = |at: usize, bytes: &[u8]| [&file[..at], bytes, &file[at + bytes.len()..]].concat();
    let last_parts_size = find(b"PK\x01\x02") + 24;
    assert_refused(&changed(last_parts_size, &(1u32 << 30).to_le_bytes()), "it unpacks to more than 1024 MiB");
    assert_refused(&changed(last_parts_size, &10u32.to_le_bytes()), "the workbook is damaged");
    assert_refused(&changed(find(b"12345"), b"9"), "the workbook is damaged");
    assert_refused(&package(&[("a.csv", String::new())]), "it is no .xlsx, .xls or .ods workbook");
    assert_refused(&package(&[("META-INF/manifest.xml", "<manifest:encryption-data/>".into())]), "it is locked");
}

#[test]
fn no_arrangement_of_cells_and_merges_makes_more_jobs_than_rows() {
    for seed in 0..300 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let mut cell = || ["", "", "a", "7", "Total", "<c><f>1</f></c>"][rng.random_range(0..6)];
        let layout = [(); 6].map(|()| [(); 4].map(|()| cell()).join("|"));
        let mut corner = || format!("{}{}", rng.random_range('A'..='E'), rng.random_range(1..8));
        let merged = [(); 3].map(|()| format!("{}:{}", corner(), corner()));
        let file = xlsx(&layout.each_ref().map(String::as_str), &merged.each_ref().map(String::as_str));
        match rows_of(&file, None, &["a"][..seed as usize % 2], seed % 3 == 0) {
            Ok(rows) => assert!(rows.as_array().unwrap().len() < layout.len(), "seed {seed}"),
            Err(why) => assert!(why.starts_with("row "), "seed {seed}: {why}"),
        }
    }
}
