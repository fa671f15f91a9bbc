use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use super::*;
use crate::intake::LARGEST_INPUT;

/// The rows as one array. A row that holds the value "bad" is refused, as a task would refuse it.
fn rows(name: &str, file: impl AsRef<[u8]>, needed: &[&str]) -> Result<Value, String> {
    let needed = &needed.iter().map(|field| field.to_string()).collect();
    rows_read(file, Reading { format: Format::of(name), encoding: None, needed, every_row: false })
}

fn rows_read(file: impl AsRef<[u8]>, reading: Reading) -> Result<Value, String> {
    let mut rows = Vec::new();
    read(file.as_ref(), reading, &mut |Row { value, .. }| {
        let row = value.to_value();
        let is_bad = row.as_object().is_some_and(|row| row.values().any(|value| value == "bad"));
        rows.push(row);
        if is_bad { Err("refused".into()) } else { Ok(()) }
    })?;
    Ok(rows.into())
}

#[track_caller]
fn assert_refused(name: &str, file: impl AsRef<[u8]>, start: &str) {
    let why = rows(name, file, &[]).unwrap_err();
    assert!(why.starts_with(start), "{why}");
}

fn orders() -> Value {
    json!([{"order": "007", "text": "late, again"}, {"order": "A-2", "text": "señal"}])
}

#[test]
fn the_same_rows_come_from_every_way_of_saving_them() {
    let files = [
        ("a.csv", "order,text\n007,\"late, again\"\nA-2,señal\n"),
        ("a.CSV", "\u{feff}order;text\r\n007;late, again\r\n;\r\n\r\nA-2;señal"),
        ("a.csv", "order,text\r007,\"late, again\"\rA-2,señal\r"),
        ("a.csv", "sep=|\norder|text\n007|late, again\nA-2|señal\n"),
        ("a.csv", "# Exported today\norder,text\n007,\"late, again\"\nA-2,señal\n"),
        ("a.csv", "March report,\n,\norder,text\n007,\"late, again\"\nA-2,señal\n"),
        ("a.csv", "order, text\n007, \"late, again\" \nA-2, señal\n"),
        ("a.csv", "\"order\",\"text\",\n\"007\",\"late, again\",\n   \n\"A-2\",\"señal\",\n"),
        ("a.tsv", " order \ttext\n007\tlate, again\nA-2\tseñal\n"),
        (
            "a.jsonl",
            "\u{feff}{\"order\":\"007\",\"text\":\"late, again\"}\r\n\r\n{\"order\":\"A-2\",\"text\":\"señal\"}",
        ),
        ("a.json", &format!("{:#}", orders())),
    ];
    for (name, file) in files {
        let utf16 = "\u{feff}".encode_utf16().chain(file.trim_start_matches('\u{feff}').encode_utf16());
        let utf16: Vec<_> = utf16.flat_map(u16::to_le_bytes).collect();
        for needed in [&[][..], &["order", "text"]] {
            assert_eq!(rows(name, file, needed), Ok(orders()), "{file}");
            assert_eq!(rows("stdin", file, needed), Ok(orders()), "{file}");
            assert_eq!(rows(name, &utf16, needed), Ok(orders()), "{file}");
        }
    }
}

#[test]
fn the_fields_that_a_task_needs_find_the_header_and_spell_its_names() {
    let file = "Report\nMade by,Ana,\nOrder ID,Text,Other Note\n007,hi,x\n";
    let expected = json!([{"order_id": "007", "text": "hi", "Other Note": "x"}]);
    assert_eq!(rows("a.csv", file, &["order_id", "text"]), Ok(expected));
}

#[test]
fn one_column_keeps_its_separators() {
    let expected = json!([{"text": "a,b"}, {"text": "c,d"}]);
    assert_eq!(rows("a.csv", "text\na,b\nc,d\n", &["text"]), Ok(expected.clone()));
    assert_eq!(rows("a.csv", "text\n\"a,b\"\n\"c,d\"\n", &[]), Ok(expected));
}

#[test]
fn a_header_that_is_in_doubt_is_not_guessed() {
    assert_refused("a.csv", "text\na,b\nc,d\n", "line 1: this is either a title or the header of one column");
    assert_refused("a.csv", "\nurl\n/a;b\n/c;d\n", "line 2: this is either a title or the header of one column");
    assert_refused("a.csv", "Who,,What,\na,b,c,d\n1,2,3,4\n", "line 1: this is either a title or a header that");
    assert_refused("stdin", "\"first\"\n\"second\"\n", "line 1: this is either a header or the first row");
}

#[test]
fn an_unnamed_index_column_is_kept() {
    assert_eq!(rows("a.csv", ",a\n0,x\n", &[]), Ok(json!([{"column_1": "0", "a": "x"}])));
}

#[test]
fn a_stray_quote_never_joins_rows_or_vanishes() {
    assert_refused("a.csv", "a,b\n1,\"x\n2,\"y\"\n3,z\n", "line 2: text follows a closing quote");
    assert_refused("a.tsv", "a\tb\n1\t2\n\"Best\" phone\t3\n", "line 3: text follows a closing quote");
    assert_refused("a.csv", "a,b\n1,2\n3,\"x\n4,y\n", "line 3: a quote is never closed");
    assert_eq!(rows("a.csv", "a,b\n5\" nail,x\n", &[]), Ok(json!([{"a": "5\" nail", "b": "x"}])));
}

#[test]
fn a_broken_row_names_the_line_that_it_begins_on() {
    assert_refused("a.csv", "a,b\r\n\"x\r\ny\",1\r\n\r\n\"p\r\nq\",bad", "line 5: refused");
    assert_refused("a.csv", "a,b\n1,2\n3,4,5\n", "line 3: it has 3 cells and the header has 2");
    assert_refused("a.csv", b"a,b\ncaf\xe9,1\n", "line 2: it is not UTF-8");
    assert_refused("a.jsonl", "{}\n\n{\"a\": \n\n", "line 3: not valid JSON: the row is cut off");
    assert_refused("a.jsonl", "{}\n{\"a\": 1\n{}\n", "line 2: not valid JSON");
    assert_refused("a.jsonl", "1\n2\n{\"a\": \"bad\"}\n", "line 3: refused");
    assert_refused("a.json", "[\n {},\n {\n  \"a\": \"bad\"\n }\n]", "line 3: refused");
    assert_refused("a.json", "[{},\n{}", "line 2: not valid JSON");
}

#[test]
fn lines_that_each_hold_an_array_are_one_row_each() {
    assert_eq!(rows("a.jsonl", "[1, 2]\n[3]\n", &[]), Ok(json!([[1, 2], [3]])));
}

#[test]
fn a_row_has_a_limit_of_size_and_depth() {
    let long = "x".repeat(LARGEST_INPUT);
    assert_refused("a.csv", format!("a,b\n1,{long}\n"), "line 2: the row is larger than 8 MiB");
    assert_refused("a.jsonl", format!("{{}}\n\"{long}\"\n"), "line 2: the row is larger than 8 MiB");
    let why = rows("a.jsonl", "{\"a\":".repeat(10_000) + "1" + &"}".repeat(10_000), &[]).unwrap_err();
    assert!(why.ends_with("it is nested more than 64 deep"), "{why}");
}

#[test]
fn whatever_a_csv_writer_saves_is_read_back() {
    for seed in 0..300 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let separator = *b",;\t|".choose(rng).unwrap();
        let mut writer = csv::WriterBuilder::new().delimiter(separator).from_writer(Vec::new());
        writer.write_record(["id", "text"]).unwrap();
        let mut expected = Vec::new();
        for id in 0..rng.random_range(1..6) {
            let pieces = [",", ";", "\t", "|", "\"", "\n", " ", "ñ", "007"];
            let text: String = (0..rng.random_range(0..6)).map(|_| *pieces.choose(rng).unwrap()).collect();
            writer.write_record([&id.to_string(), &text]).unwrap();
            expected.push(json!({"id": id.to_string(), "text": text}));
        }
        let file = writer.into_inner().unwrap();
        assert_eq!(rows("a.csv", &file, &["text"]), Ok(expected.clone().into()), "seed {seed}");
        assert_eq!(rows("a.csv", &file, &[]), Ok(expected.into()), "seed {seed}");
    }
}

const TABLE: Reading = Reading { format: Format::Table, encoding: None, needed: &BTreeSet::new(), every_row: false };

#[test]
fn a_named_encoding_is_read_and_a_byte_order_mark_outranks_it() {
    let named = |label| Reading { encoding: Some(encoding(label).unwrap()), ..TABLE };
    let expected = Ok(json!([{"a": "café", "b": "€"}]));
    assert_eq!(rows_read(b"a,b\ncaf\xe9,\x80\n", named("Windows-1252")), expected);
    assert_eq!(rows_read("\u{feff}a,b\ncafé,€\n", named("latin1")), expected);
    for reading in [TABLE, named("utf-8")] {
        assert!(rows_read(b"a,b\ncaf\xe9,1\n", reading).unwrap_err().contains("--encoding windows-1252"));
    }
}

#[test]
fn cells_that_are_left_off_the_end_of_a_row_are_empty() {
    let expected = json!([{"a": "1", "b": "x", "c": ""}, {"a": "2", "b": "", "c": ""}, {"a": "3", "b": "y", "c": "z"}]);
    assert_eq!(rows("a.csv", "a,b,c\n1,x\n2\n3,y,z\n", &["b"]), Ok(expected));
    assert_eq!(rows("a.csv", "a;b\n1\n2\n", &[]), Ok(json!([{"a": "1", "b": ""}, {"a": "2", "b": ""}])));
}

#[test]
fn columns_of_one_name_are_all_kept_unless_the_task_reads_it() {
    let file = "text,note,note,note_2\nhi,a,b,c\n";
    assert_eq!(rows("a.csv", file, &["text"]), Ok(json!([{"text": "hi", "note": "a", "note_3": "b", "note_2": "c"}])));
    assert!(rows("a.csv", file, &["note"]).unwrap_err().starts_with("line 1: two columns are named `note`"));
}

#[test]
fn a_header_alone_is_no_rows_and_a_lone_row_is_no_header() {
    for (name, file) in [("a.csv", "id,Text\r\n,\r\n"), ("a.csv", ""), ("a.json", "[]"), ("stdin", "\n")] {
        assert_eq!(rows(name, file, &["text"]), Ok(json!([])), "{file}");
    }
    assert!(rows("a.csv", "1,hello\n", &["text"]).unwrap_err().starts_with("line 1: this is the only row"));
}

#[test]
fn a_row_that_is_about_the_table_is_pointed_out() {
    assert_refused("a.csv", "id,price,weight\n,$,(kg)\n1,2,3\n", "line 2: this looks like a row of units");
    for (rest, what) in [
        ("id,name,amount\n3,c,1\n", "the header again"),
        ("\u{feff}\"ID\",\"amount\",\"name\"\n", "the header again"),
        ("Total,,30\n", "a row of totals"),
        (",Grand total:,\"$1,030.50\"\n", "a row of totals"),
        ("Subtotal,,7\n3,c,1\n", "a row of totals"),
        ("TOTAL,2 orders,99\n", "a row of totals"),
        ("March total,,\"1030,5\"\n3,c,1\n", "a row of totals"),
        (",,1030.5\n", "a row of totals"),
        ("Exported on Monday\n", "a note"),
        ("```\n", "a note"),
        ("3;c;1\n", "a note, or a row with another separator"),
    ] {
        let file = format!("id,name,amount\n1,a,\"1,000\"\n2,b,30.50\n{rest}");
        assert_refused("a.csv", &file, &format!("line 4: this looks like {what}"));
        assert!(rows_read(&file, Reading { every_row: true, ..TABLE }).is_ok());
    }
}

#[test]
fn a_row_that_only_resembles_one_is_a_job() {
    for file in [
        "firm,sales\nShell,5\nTotal,7\nEni,2\n",
        "id,text\n1,a\n2,b\n3,total\n",
        "text,note,more\nfirst one,x\nhello; big; world\n",
        "word\nsum\ntotal\n",
        "word,meaning\nhalf,a part\ntotal,the whole\n",
        "title,year\nAlien,1979\nTotal Recall,1990\n",
        "id,amount\n1,1\n2,2\n3,3\n",
    ] {
        assert!(rows("a.csv", file, &[]).is_ok(), "{file}");
    }
}
