use serde_json::json;

use super::*;

fn template(source: &str) -> Template {
    source.to_owned().try_into().unwrap()
}

#[test]
fn a_lone_expression_keeps_its_type_and_others_become_text() {
    let scope = Scope::new(&json!({"a": {"n": 7, "list": [true, null]}}));
    assert_eq!(template("{{ a.n }}").value(&scope), Ok(json!(7).into()));
    assert_eq!(template("{{ a.n }}{{ a.n }}").value(&scope), Ok(json!("77").into()));
    assert_eq!(template("is {{ a.list }}").value(&scope), Ok(json!("is [true,null]").into()));
}

#[test]
fn data_is_never_evaluated() {
    let scope = Scope::new(&json!({"text": "{{ 7*7 }} <b>"}));
    assert_eq!(template("> {{ text }}").text(&scope).unwrap(), "> {{ 7*7 }} <b>");
}

#[test]
fn a_missing_name_is_named() {
    let scope = Scope::new(&json!({"input": {}}));
    assert_eq!(template("{{ input.order }}").value(&scope).unwrap_err(), "`input.order` is missing");
    assert_eq!(template("a {{ input.a.b }}").text(&scope).unwrap_err(), "`input.a.b` is missing");
    assert_eq!(template("{{ input.order | default(1) }}").value(&scope), Ok(json!(1).into()));
}

#[test]
fn a_value_cannot_leave_its_place_in_a_url() {
    let url = |id: &str| template("http://h/o/{{ id }}/x").url(&Scope::new(&json!({"id": id})));
    assert_eq!(url("../a?b=c#d").unwrap(), "http://h/o/..%2Fa%3Fb%3Dc%23d/x");
    assert!(url("..").is_err());
}

/// `a` and `b` are texts.
fn texts(a: &str, b: &str) -> Scope {
    Scope::new(&json!({"a": a, "b": b}))
}

#[test]
fn beside_a_number_a_text_is_the_number_that_it_spells() {
    for (expression, a, expected) in [
        ("a > 100", "5", json!(false)),
        ("100 <= a", " 250.5 ", json!(true)),
        ("1 < a < 10", "5", json!(true)),
        ("1 < a < 10", "50", json!(false)),
        ("a == 5", "5.0", json!(true)),
        ("a != 0", "0", json!(false)),
        ("a == 5", "five", json!(false)),
        ("a == 0", "1,200", json!(false)),
        ("a == 9007199254740993", "9007199254740992", json!(false)),
        ("a == true", "TRUE", json!(true)),
        ("a is false", "false", json!(true)),
        ("a | bool", "No", json!(false)),
        ("a in [1, 5]", "5", json!(true)),
        ("a not in range(3)", "2", json!(false)),
        ("5 in a | split(',')", "1,5", json!(true)),
        ("a * 2", "5", json!(10)),
        ("(a + 1) / 2 - -a", "5", json!(8.0)),
        ("'*' * a", "3", json!("***")),
        ("a | round(1)", "2.25", json!(2.2)),
        ("a is even", "4", json!(true)),
        ("a is gt(100)", "5", json!(false)),
        ("a | split(',') | select('>', 9) | list", "5,10", json!(["10"])),
        ("a | split(',') | sum", "5,10", json!(15)),
        ("[a, 100] | max", "5", json!(100)),
        ("{1: 'one'}[a] | default('none')", "1", json!("one")),
    ] {
        assert_eq!(
            template(&format!("{{{{ {expression} }}}}")).value(&texts(a, "")),
            Ok(expected.into()),
            "{expression}"
        );
    }
}

#[test]
fn a_text_that_is_used_as_a_number_and_spells_none_is_named() {
    for (expression, a) in [
        ("a > 100", ""),
        ("a > 100", "n/a"),
        ("a > 100", "1,200"),
        ("a > 100", "1.200"),
        ("a == 1200", "$1,200.00"),
        ("a * 2", "1,5"),
        ("a * 2", "12 kg"),
        ("a | int", "NaN"),
        ("a | int", "1234567890123456789012345678901234567890123"),
        ("a | float", "12%"),
    ] {
        let why = template(&format!("{{% if {expression} %}}{{% endif %}}")).text(&texts(a, "x")).unwrap_err();
        assert!(why.starts_with(&format!("`a` is the text {a:?}")) && why.contains("| float"), "{why}");
    }
}

#[test]
fn a_cell_is_refused_where_its_two_readings_part_and_a_json_string_is_not() {
    for (source, a, b, cure) in [
        ("{{ a + b }}", "5", "3", "join with `~`"),
        ("{{ a < b }}", "9", "10", "| float"),
        ("{{ a < '100' }}", "9", "", "| float"),
        ("{{ a < b }}", "$900", "$1,200", "| float"),
        ("{{ a < b }}", "31/12/2025", "01/01/2026", "2025-12-31"),
        ("{{ [a, b] | max }}", "9", "10", "map(\"float\")"),
        ("{{ a | split(',') | sort(reverse=true) }}", "9,10", "", "map(\"float\")"),
        ("{% if a %}yes{% endif %} {{ a }}", "FALSE", "", "| bool"),
        ("{% if b or a %}yes{% endif %}", "0", "", "| bool"),
        ("{% if a or b %}yes{% endif %}", "0", "", "| bool"),
        ("{{ 'no' if not a else 'yes' }}", "no", "", "| bool"),
        ("{% for tag in a %}{{ tag }}{% endfor %}", "red,big", "", "split"),
        ("{{ a * 2 }}", "", "x", "float(0)"),
    ] {
        let why = template(source).try_on_cells(&texts(a, b)).expect_err(source);
        assert!(why.contains(cure), "{source}: {why}");
        assert!(template(source).text(&texts(a, b)).is_ok(), "{source}");
    }
}

#[test]
fn a_template_that_means_text_gives_what_minijinja_gives() {
    let long = "x".repeat(6 << 20);
    for (source, a, b) in [
        ("{{ a }} {{ a ~ b }} {{ a == '007' }} {{ a == b }}\n", "007", "7"),
        ("{{ a + b }}", "+34", "600"),
        ("{{ a + '-' + b }} {{ a + ' ' + b }} {{ '0' + a | trim }} {{ '0' * (3 - a | length) }}", "5", "3"),
        ("{{ a * 2 }} {{ a + b }} {{ a < b }} {{ [a, b] | sort }}", "item9", "item10"),
        ("{{ a < b }} {{ a >= '2025' }}", "2025-12-31", "2026-01-01"),
        ("{{ a < b }}", "09:30", "10:00"),
        ("{{ a < b }} {{ a | int + b | float }}", "10", "20"),
        ("{% if a %}Note: {{ a }}{% endif %}{% if not b %}none{% else %}{{ b }}{% endif %}", "0", "no"),
        ("{{ a or 'none' }}{% if a != '' %}!{% endif %}{% if b %}?{% endif %}{{ 1 if b }}", "0", "x"),
        ("{{ a == 1 or a == '1' }} {{ a in ['1', 2] }} {{ b | float(0) }} {{ a is number }}", "1", ""),
        ("{% for c in a if c != 'b' %}{{ loop.index }}{{ c }}{% else %}-{% endfor %}{{ c is defined }}", "abc", ""),
        ("{% for x in [[1, [2]], 3] recursive %}{{ loop(x) if x is sequence else x }}{% endfor %}", "", ""),
        ("{{ [a, b] | sort(reverse=true) | join(', ') }} {{ 2.55 | round(precision=1) }}", "x", "y"),
        ("{{ [{'n': 2}, {'n': 1}] | min(attribute='n') }} {{ a in {'x': 1} }} {{ b | int }}", "x", "1e3"),
        ("{% if a %}{{ a }}{% endif %}", &long, ""),
    ] {
        let scope = texts(a, b);
        assert_eq!(template(source).text(&scope), Ok(PLAIN.render_str(source, scope.root()).unwrap()), "{source}");
        assert_eq!(template(source).try_on_cells(&scope), Ok(()), "{source}");
    }
}

#[test]
fn calls_that_can_never_work_are_found_in_any_branch() {
    let source = "{% if a %}{{ a | trim | shout }}{% elif a is blank %}{{ a.strip() }}{{ loop.cycle(1) }}{% endif %}";
    let found = template(source).unknown_calls();
    assert!(
        found.len() == 3 && found.iter().zip(["`shout`", "`blank`", ".strip()"]).all(|(it, name)| it.contains(name))
    );
}

#[test]
fn a_name_may_be_missed_only_if_it_is_itself_given_a_default_or_tested() {
    let source = template("{{ s.a | default(s.b) }} {{ s.c is defined }} {{ s.d }} {{ s.e | trim | default('') }}");
    let prepared = ["s.a", "s.c", "s.d", "s.e"].map(|name| source.is_prepared_to_miss(name));
    assert_eq!(prepared, [true, true, false, false]);
}

#[test]
fn a_long_number_that_is_passed_on_keeps_its_digits_and_still_computes() {
    let (id, amount, huge) = ("123456789012345678901234567890", "0.1000000000000000055511", "9".repeat(50));
    let row = format!(r#"{{"id":{id},"amount":{amount},"tenth":0.1,"huge":{huge}}}"#);
    let scope = Scope::default().with("row", &Json::read(&row).unwrap());
    for (source, expected) in [
        ("{{ row }}", row.clone()),
        ("{{ row.amount }} {{ row.tenth }} {{ row.amount }}", format!("{amount} 0.1 {amount}")),
        ("{{ [row.id, {'n': row.huge}] }}", format!(r#"[{id},{{"n":{huge}}}]"#)),
        ("{% for name in row %}{{ row[name] }};{% endfor %}", format!("{id};{amount};0.1;{huge};")),
        ("{{ row.amount * 2 }} {{ row.id > 5 }} {{ 'n' ~ row.id }}", format!("0.2 true n{id}")),
    ] {
        assert_eq!(template(source).value(&scope).unwrap().text(), expected, "{source}");
    }
}

#[test]
fn text_that_is_read_as_it_is_needed_behaves_as_a_tree_does() {
    let names = json!({"a": {"z": [3, 1, {"k": null}], "b": "x", "e": {}, "f": -2.5, "long": ["text ".repeat(80)]}});
    for source in [
        "{{ a.z[-1] | string }} {{ a.z[:2] | sort | join('-') }} {{ a.z | length }} {{ a.z[9] is defined }}",
        "{% for name, value in a | items %}{{ name }}={{ value | tojson }} {% endfor %}{{ a | dictsort | first | first }}",
        "{{ ('b' in a, 1 in a.z, a.z[:2] == [3, 1], a.e == {}, a.e is mapping, a.z is sequence) | join }}",
        "{{ 'some' if a.e else 'none' }} {{ a.f | abs | string }} {{ a.long[0] | length }} {{ a.z | reverse | last }}",
    ] {
        let of_tree = Environment::new().render_str(source, minijinja::value::Serde(&names)).unwrap();
        assert_eq!(template(source).text(&Scope::new(&names)).unwrap().to_lowercase(), of_tree.to_lowercase());
    }
}
