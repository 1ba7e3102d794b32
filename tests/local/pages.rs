//! The manual refers only to what exists.

use std::path::{Path, PathBuf};

use anyhow::Result;
use snowlease_tests::in_repository;

fn files_in(folder: &Path, ending: &str) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in folder.read_dir()? {
        let path = entry?.path();
        if path.is_dir() {
            files.extend(files_in(&path, ending)?);
        } else if path.extension().is_some_and(|found| found == ending) {
            files.push(path);
        }
    }
    Ok(files)
}

/// As GitHub makes them.
fn anchors(page: &str) -> impl Iterator<Item = String> {
    page.lines().filter(|line| line.starts_with('#')).map(|heading| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
    })
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() -> Result<()> {
    let mut pages = files_in(&in_repository("docs"), "md")?;
    let libraries = ["", "go", "java", "java/spring-boot-starter", "node", "python", "rust"];
    pages.extend(libraries.map(|folder| in_repository("clients").join(folder).join("README.md")));
    pages.extend(["README.md", "CONTRIBUTING.md", "examples/orders-spring/README.md"].map(in_repository));
    let (mut checked, mut broken) = (0, Vec::new());
    for page in pages {
        let text = std::fs::read_to_string(&page)?;
        let links = text.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name("").join(file) };
            let has_anchor = || std::fs::read_to_string(&target).is_ok_and(|text| anchors(&text).any(|a| a == anchor));
            checked += 1;
            if !target.exists() || !anchor.is_empty() && !has_anchor() {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(checked > 50 && broken.is_empty(), "{broken:#?}");
    Ok(())
}

#[test]
fn every_test_that_the_guarantees_name_exists() -> Result<()> {
    let sources = files_in(&in_repository("tests/kubernetes"), "rs")?;
    let sources: String = sources.iter().map(std::fs::read_to_string).collect::<Result<_, _>>()?;
    let page = std::fs::read_to_string(in_repository("docs/guarantees.md"))?;
    let names: Vec<_> = page.split('`').skip(1).step_by(2).filter(|code| code.matches('_').count() > 3).collect();
    let missing: Vec<_> = names.iter().filter(|name| !sources.contains(&format!("fn {name}("))).collect();
    assert!(names.len() > 20 && missing.is_empty(), "{missing:#?}");
    Ok(())
}
