//! Which files make up a GGUF model, on disk or on the hub.

use std::collections::BTreeSet;

use exlong_base::{Error, Result};

use crate::model::hub::{Repo, RepoFile};
use crate::model::source::Folder;

const MAX_PARTS: usize = 999;

/// The name before `-00001-of-00003.gguf`, and the number of parts.
fn split_name(name: &str) -> Option<(&str, usize)> {
    let (rest, count) = name.strip_suffix(".gguf")?.rsplit_once("-of-")?;
    let (stem, number) = rest.rsplit_once('-')?;
    let is_number = |digits: &str| digits.len() == 5 && digits.bytes().all(|digit| digit.is_ascii_digit());
    let parts = count.parse().ok().filter(|parts| (1..=MAX_PARTS).contains(parts))?;
    (is_number(number) && is_number(count)).then_some((stem, parts))
}

/// The file itself; or, whichever part of a split model it is, all of them in order.
pub(in crate::model) fn of_file(folder: &Folder, name: &str) -> Result<Vec<RepoFile>> {
    let Some((stem, count)) = split_name(name) else { return Ok(vec![folder.require(&[name])?]) };
    (1..=count).map(|part| folder.require(&[&format!("{stem}-{part:05}-of-{count:05}.gguf")])).collect()
}

/// The name of a file with this quantisation. A cached one wins.
pub(in crate::model) fn name_on_hub(repo: &Repo, quant: &str) -> Result<String> {
    if let Some(name) = choose(&repo.cached_names(), quant) {
        return Ok(name);
    }
    let names = repo.names()?;
    choose(&names, quant).ok_or_else(|| {
        let offered: BTreeSet<_> = models(&names).filter_map(|(_, stem)| stem.rsplit(['-', '.', '/']).next()).collect();
        let hint = match offered.is_empty() {
            true => "it has no GGUF files: name a repository that has, or leave out the colon and what follows".into(),
            false => format!("choose from {}", Vec::from_iter(offered).join(", ")),
        };
        Error::input(format!("{} has no GGUF file for '{quant}'", repo.id())).with_hint(hint)
    })
}

/// Each with its name before the part's number and the extension. A projector for images is no model.
fn models(names: &[String]) -> impl Iterator<Item = (&String, &str)> {
    let names = names.iter().filter(|name| !name.contains("mmproj"));
    names.filter_map(|name| Some((name, split_name(name).map(|(stem, _)| stem).or(name.strip_suffix(".gguf"))?)))
}

/// `quant` ends the name, or is all of it. Of several, a whole file wins over parts, and then the shortest name.
fn choose(names: &[String], quant: &str) -> Option<String> {
    let fits = |&(name, stem): &(&String, &str)| {
        let stem = stem.to_lowercase();
        let before = stem.strip_suffix(&quant.to_lowercase());
        name == quant || before.is_some_and(|before| before.is_empty() || before.ends_with(['-', '.', '_', '/']))
    };
    let best = models(names).filter(fits).min_by_key(|&(name, stem)| (stem.len(), name.len(), name));
    best.map(|(name, _)| name.clone())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quantisation_is_found_in_every_habit_of_naming() {
        let names = "README.md m-BF16.gguf m.F16.gguf mmproj-Q8_0.gguf m-q4_k_m-00001-of-00002.gguf m-q4_k_m.gguf \
            m-UD-Q4_K_M.gguf m-IQ4_0.gguf Q6_K/m-Q6_K-00002-of-00002.gguf m-Q6_K_L.gguf";
        let names: Vec<_> = names.split(' ').map(String::from).collect();
        for (quant, expected) in [
            ("f16", Some("m.F16.gguf")),
            ("Q4_K_M", Some("m-q4_k_m.gguf")),
            ("UD-Q4_K_M", Some("m-UD-Q4_K_M.gguf")),
            ("Q6_K", Some("Q6_K/m-Q6_K-00002-of-00002.gguf")),
            ("m-BF16.gguf", Some("m-BF16.gguf")),
            ("Q8_0", None),
            ("Q4_0", None),
        ] {
            assert_eq!(choose(&names, quant).as_deref(), expected, "{quant}");
        }
    }
}
