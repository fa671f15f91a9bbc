use calamine::{Data, Reader};
use serde_json::{Value, json};

use super::delimited::defused;
use super::*;
use crate::intake::batch::Table;

fn job(input: Value, output: Value) -> Job {
    let state = if output.is_null() { "dead" } else { "done" };
    let job = json!({
        "id": "j", "task": "t", "priority": 0, "state": state, "message": "it broke", "input": input, "output": output,
        "model": "p/m", "usage": {"input_tokens": 1, "output_tokens": 1}, "cost": 0.25,
        "created_at": "2026-01-01T00:00:00Z", "failures": [],
    });
    serde_json::from_str(&job.to_string()).unwrap()
}

fn table(columns: &[(&str, &str)], separator: Option<char>) -> About {
    let columns = columns.iter().map(|(title, field)| (title.to_string(), field.to_string())).collect();
    About { table: Some(Table { columns, separator }), ..About::default() }
}

fn written(format: Format, about: About, jobs: impl IntoIterator<Item = Job>) -> (File, Written) {
    let (mut sheet, mut file) =
        (Sheet::new(format, about, &std::env::temp_dir()).unwrap(), tempfile::tempfile().unwrap());
    jobs.into_iter().for_each(|job| sheet.push(&job).unwrap());
    let written = sheet.finish(&file).unwrap();
    file.rewind().unwrap();
    (file, written)
}

fn csv(about: About, jobs: impl IntoIterator<Item = Job>) -> String {
    io::read_to_string(written(Format::Csv, about, jobs).0).unwrap()
}

fn cells(file: File) -> Vec<Vec<Data>> {
    let sheet = calamine::Xlsx::new(file).unwrap().worksheet_range_at(0).unwrap().unwrap();
    sheet.rows().map(<[Data]>::to_vec).collect()
}

#[test]
fn a_table_keeps_its_titles_order_and_separator_however_its_fields_were_spelt() {
    let about = table(&[("Ticket Text", "ticket_text"), ("", "column_2"), ("State", "State")], Some(';'));
    let rows = [
        job(json!({"State": "TX", "ticket_text": "a;b", "column_2": "-12,50"}), json!({"mood": "good"})),
        job(json!({"Ticket Text": "=1+1", "State": ""}), json!({"more": [1], "mood": "bad"})),
        job(json!({"ticket_text": "c"}), Value::Null),
    ];
    assert_eq!(
        csv(about, rows),
        "\u{feff}Ticket Text;;State;mood;more;rienda_state;error;model;cost\n\
         \"a;b\";-12,50;TX;good;;done;;p/m;0.25\n\
         '=1+1;;;bad;[1];done;;p/m;0.25\n\
         c;;;;;dead;it broke;p/m;0.25\n"
    );
}

#[test]
fn values_with_no_fields_get_a_column_each_and_a_file_shows_its_path() {
    let file = json!({"$file": "0".repeat(32), "name": "b.png", "written": "may/b.png"});
    let rows = [job(json!("hello"), json!("hi")), job(json!({"scan": file}), json!({"a": 1}))];
    assert_eq!(
        csv(About::default(), rows),
        "\u{feff}input,scan,output,a,state,error,model,cost\nhello,,hi,,done,,p/m,0.25\n,may/b.png,,1,done,,p/m,0.25\n"
    );
    assert_eq!(csv(table(&[("a", "a")], None), []), "\u{feff}a,output,state,error,model,cost\n");
}

#[test]
fn only_what_would_run_is_marked() {
    for plain in ["-12,50", "-1.234,56 €", "+3%", "-2.5e-3", "-$5", "-", "--", "+34 600 123 456", "a=b", "007", "\tx"]
    {
        assert_eq!(defused(plain), plain);
    }
    for formula in ["=1", " =1", "\t=1", "\r=1", "@SUM(A1)", "-2+3", "+cmd|' /C x'!A0", "- item", "＝1", "-1\n+A1"] {
        assert_eq!(defused(formula), format!("'{formula}"));
    }
}

#[test]
fn a_workbook_gets_its_numbers_and_dates_back_and_text_stays_text() {
    let texts =
        ["=1+1", "007", "<r><t>x</t></r>", "a\u{1}b\u{b}c", "_x000D_", " padded ", "1899-01-01", "20260101", "true"];
    let rows = texts.map(|text| job(json!({"a": text}), json!("x")));
    let others =
        [json!(2.5), json!(true), json!(1234567890123456789u64), json!("2026-01-01"), json!("2026-01-01T12:00:00")];
    let rows = rows.into_iter().chain(others.map(|value| job(json!({"a": value}), json!("x"))));
    let found: Vec<_> = cells(written(Format::Xlsx, table(&[("a", "a")], None), rows).0)
        .into_iter()
        .map(|row| row[0].clone())
        .collect();
    assert_eq!(found[1..10], texts.map(|text| Data::String(text.into())));
    assert_eq!(found[10..13], [Data::Float(2.5), Data::Bool(true), Data::String("1234567890123456789".into())]);
    let serial = |cell: &Data| if let Data::DateTime(date) = cell { date.as_f64() } else { 0.0 };
    assert_eq!([serial(&found[13]), serial(&found[14])], [46023.0, 46023.5]);
}

#[test]
fn a_text_too_long_for_a_cell_is_marked_as_cut() {
    let rows = ["é".repeat(32_767), "😀".repeat(20_000)].map(|text| job(json!("in"), json!(text)));
    let (file, written) = written(Format::Xlsx, About::default(), rows);
    let [whole, cut] = [1, 2].map({
        let cells = cells(file);
        move |row: usize| cells[row][1].to_string()
    });
    assert_eq!((written.cut, whole.chars().count()), (1, 32_767));
    assert!(cut.ends_with("😀 [cut: too long for a cell]") && cut.encode_utf16().count() <= 32_767);
}
