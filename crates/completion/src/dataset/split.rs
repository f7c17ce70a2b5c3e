//! Shares projects out among training, validation and test, so that none is in two.

use std::collections::BTreeSet;
use std::str::FromStr;

use exlong_base::digest::Digest;
use exlong_base::{Error, Result};

use super::Row;

const PARTS: [&str; 3] = ["train", "valid", "test"];

/// The weights of the three parts.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Split([f64; 3]);

impl FromStr for Split {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let weight = |part: &str| part.trim().parse().ok().filter(|weight| (0.0..=1e9).contains(weight));
        let weights: Option<Vec<f64>> = text.split([',', '/', ':']).map(weight).collect();
        let weights = weights.and_then(|weights| <[f64; 3]>::try_from(weights).ok());
        let weights = weights.filter(|weights| weights.iter().sum::<f64>() > 0.0);
        weights.map(Self).ok_or("give the shares of training, validation and test, such as 80,10,10")
    }
}

impl Split {
    pub fn check(self, projects: usize) -> Result<()> {
        let parts = self.0.iter().filter(|&&weight| weight > 0.0).count();
        if projects < parts {
            return Err(Error::input(format!(
                "a split in {parts} parts needs as many projects with rows, not {projects}"
            ))
            .with_hint("no project is in two parts, so name more projects, or give a part the share 0"));
        }
        Ok(())
    }

    /// Each part that has a share, with its rows. Projects are counted, not rows, so that the same projects and seed
    /// give the same split for every kind of prompt.
    pub fn apply(self, rows: &[Row], seed: u64) -> Result<Vec<(&'static str, Vec<&Row>)>> {
        let mut projects = Vec::from_iter(rows.iter().map(|row| &row.project_name).collect::<BTreeSet<_>>());
        self.check(projects.len())?;
        projects.sort_by_cached_key(|name| Digest::of(format!("{seed} {name}")).bytes());
        let mut counts = self.0.map(|weight| usize::from(weight > 0.0));
        let whole: f64 = self.0.iter().sum();
        while counts.iter().sum::<usize>() < projects.len() {
            let lack = |part: usize| self.0[part] / whole * projects.len() as f64 - counts[part] as f64;
            counts[(0..3).rev().max_by(|&a, &b| lack(a).total_cmp(&lack(b))).unwrap_or(0)] += 1;
        }
        let parts = PARTS.into_iter().zip(counts).filter(|&(_, count)| count > 0).map(|(part, count)| {
            let own: Vec<_> = projects.drain(..count).collect();
            (part, rows.iter().filter(|row| own.contains(&&row.project_name)).collect())
        });
        Ok(parts.collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn projects(split: &str, count: usize, seed: u64) -> Result<Vec<BTreeSet<String>>> {
        let rows: Vec<_> =
            (0..3 * count).map(|n| Row { project_name: (n % count).to_string(), ..Row::default() }).collect();
        let parts = split.parse::<Split>().unwrap().apply(&rows, seed)?;
        assert_eq!(parts.iter().map(|(_, rows)| rows.len()).sum::<usize>(), rows.len());
        Ok(parts.iter().map(|(_, rows)| rows.iter().map(|row| row.project_name.clone()).collect()).collect())
    }

    #[test]
    fn every_project_is_in_one_part_and_no_part_is_empty() {
        let sizes = |split, count| projects(split, count, 0).unwrap().iter().map(BTreeSet::len).collect::<Vec<_>>();
        assert_eq!(sizes("80,10,10", 20), [16, 2, 2]);
        assert_eq!(sizes("98,1,1", 3), [1, 1, 1]);
        assert_eq!(sizes("0.75/0/0.25", 8), [6, 2]);
        assert_ne!(projects("1,1,1", 30, 0).unwrap(), projects("1,1,1", 30, 1).unwrap());
        assert!(projects("1,1,1", 2, 0).is_err());
        assert!(["1,1", "0,0,0", "1,-1,1", "nan,1,1", "inf,1,1"].iter().all(|text| text.parse::<Split>().is_err()));
    }
}
