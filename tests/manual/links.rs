//! Every relative link of the manual and of the examples leads to a file, and to a heading in it.

use std::fs;
use std::path::{Path, PathBuf};

use regex_lite::Regex;

fn pages_in(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().is_some_and(|it| it == "md")).collect()
}

/// A page without its blocks of code.
fn prose(page: &Path) -> String {
    fs::read_to_string(page).unwrap().split("```").step_by(2).collect()
}

/// As GitHub makes it.
fn anchor(heading: &str) -> String {
    let kept = heading.trim_start_matches('#').trim().chars().filter(|c| c.is_alphanumeric() || " -_".contains(*c));
    kept.collect::<String>().to_lowercase().replace(' ', "-")
}

fn links(page: &Path) -> Vec<String> {
    let (link, prose) = (Regex::new(r"\]\(([^):]+)\)").unwrap(), prose(page));
    link.captures_iter(&prose).map(|it| it[1].to_owned()).collect()
}

fn leads_somewhere(page: &Path, link: &str) -> bool {
    let (file, wanted) = link.split_once('#').unwrap_or((link, ""));
    let target = if file.is_empty() { page.to_owned() } else { page.with_file_name(file) };
    target.exists()
        && (wanted.is_empty() || prose(&target).lines().any(|line| line.starts_with('#') && anchor(line) == wanted))
}

#[test]
fn every_link_leads_somewhere() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let examples = fs::read_dir(root.join("examples")).unwrap().map(|entry| entry.unwrap().path());
    let folders = examples.filter(|path| path.is_dir()).chain(["", "docs", "docs/tutorials"].map(|it| root.join(it)));
    let pages: Vec<_> = folders.flat_map(|folder| pages_in(&folder)).collect();
    let all: Vec<_> = pages.iter().flat_map(|page| links(page).into_iter().map(move |link| (page, link))).collect();

    let broken: Vec<_> = all.iter().filter(|(page, link)| !leads_somewhere(page, link)).collect();

    assert!(all.len() > 300, "only {} links were found", all.len());
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_index_lists_every_page() {
    let docs = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs");
    let index = docs.join("README.md");
    let listed: Vec<_> = links(&index).iter().map(|link| docs.join(link)).collect();

    for page in [pages_in(&docs), pages_in(&docs.join("tutorials"))].concat() {
        assert!(page == index || listed.contains(&page), "add {} to the index", page.display());
    }
}
