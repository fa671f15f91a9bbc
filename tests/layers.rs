//! The modules import only downward, in the order that `docs/architecture.md` states.

use std::collections::BTreeSet;
use std::path::Path;

use regex_lite::Regex;

/// The modules that the page lists for this folder, lowest first.
fn stated_order(folder: &str) -> Vec<&'static str> {
    let (_, table) = include_str!("../docs/architecture.md").split_once(&format!("| Layer of `{folder}/`")).unwrap();
    let rows = table.lines().skip(2).take_while(|line| line.starts_with('|'));
    rows.flat_map(|row| row.split('|').nth(2).unwrap().split('`').skip(1).step_by(2)).collect()
}

/// All of a module's code but its tests, which may reach anywhere.
fn code(path: &Path) -> String {
    if path.file_stem().is_some_and(|name| name == "tests" || name == "contract") {
        return String::new();
    }
    if path.is_dir() {
        return path.read_dir().unwrap().map(|entry| code(&entry.unwrap().path())).collect();
    }
    let text = std::fs::read_to_string(path).unwrap();
    let lines = text.split("#[cfg(test)]\nmod tests {").next().unwrap().split_inclusive('\n');
    lines.filter(|line| !line.trim_start().starts_with("//")).collect()
}

fn imports(code: &str) -> BTreeSet<&str> {
    let paths = Regex::new(r"\bcrate::(\w+|\{[^}]*\})").unwrap();
    let names = paths.captures_iter(code).flat_map(|found| found.get(1).unwrap().as_str().split(','));
    names.filter_map(|name| name.trim_matches([' ', '\n', '{', '}']).split("::").next()).collect()
}

#[test]
fn each_module_has_its_place_and_imports_only_those_before_it() {
    for folder in ["actors/src", "src"] {
        let order = stated_order(folder);
        let mut found = BTreeSet::new();
        for entry in Path::new(env!("CARGO_MANIFEST_DIR")).join(folder).read_dir().unwrap() {
            let path = entry.unwrap().path();
            let name = path.file_stem().unwrap().to_str().unwrap();
            if name == "lib" || name == "main" {
                continue;
            }
            let place = order.iter().position(|it| *it == name);
            let place = place.unwrap_or_else(|| panic!("give {folder}/{name} its place in docs/architecture.md"));
            let code = code(&path);
            let upward: Vec<_> = imports(&code).into_iter().filter(|it| !order[..=place].contains(it)).collect();
            assert!(upward.is_empty(), "{folder}/{name} imports {upward:?}, which docs/architecture.md puts above it");
            found.insert(order[place]);
        }
        assert_eq!(found, order.into_iter().collect(), "docs/architecture.md lists a module that {folder} lacks");
    }
}
