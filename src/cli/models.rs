//! `exlong-gen models`

use clap::builder::PossibleValuesParser;
use clap::{Args, Subcommand};
use exlong_base::caches::CACHES;
use exlong_base::{Result, storage};
use indicatif::DecimalBytes;
use serde_json::json;

use super::Outcome;
use super::console::Console;
use crate::ModelOptions;
use crate::model::hub::Environment;
use crate::model::inventory;
use crate::model::preset::{self, Preset};

#[derive(Args)]
pub(super) struct ModelsArgs {
    #[command(subcommand)]
    action: Option<Action>,

    /// Print the list as JSON Lines
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Action {
    /// List the presets and what is cached (the default)
    List,
    /// Fetch a model for offline use, or update and check a cached one
    Pull {
        /// A preset, or the hub id of a model or an adapter
        name: String,

        /// Fetch this adapter instead of the preset's
        #[arg(long, value_name = "HUB_ID[@REV]|none")]
        adapter: Option<String>,
    },
    /// Delete what exlong-gen has cached; downloads stay, since Python shares them
    Clear {
        /// Only this cache
        #[arg(value_parser = PossibleValuesParser::new(CACHES.iter().map(|cache| cache.name)))]
        cache: Option<String>,
    },
}

pub(super) fn run(args: &ModelsArgs, console: &Console) -> Result<Outcome> {
    match args.action.as_ref().unwrap_or(&Action::List) {
        Action::List if args.json => list_json(console)?,
        Action::List => console.print(&list())?,
        Action::Pull { name, adapter } => {
            inventory::pull(
                &ModelOptions { adapter: adapter.clone(), ..ModelOptions::new(name) },
                &console.progress(),
            )?;
            console.notice(&format!("{name} is ready for offline use"));
        }
        Action::Clear { cache: only } => {
            let mut freed = 0;
            for cache in CACHES.iter().filter(|cache| only.as_ref().is_none_or(|only| only == cache.name)) {
                freed += cache.sizes().iter().sum::<u64>();
                cache.clear()?;
            }
            console.notice(&format!("freed {}", DecimalBytes(freed)));
        }
    }
    Ok(Outcome::Done)
}

fn list() -> String {
    let mut text = format!("Presets, downloaded to {}\n", Environment::read().cache.display());
    for preset in Preset::all() {
        let state = if inventory::cached_bytes(&preset).is_some() { "cached" } else { "not cached" };
        let default = if preset.name == preset::DEFAULT { "; the default" } else { "" };
        text += &format!("  {:<11} {state:<11} {}; {}{default}\n", preset.name, preset.description, preset.licence);
    }
    text += &format!("\nCaches in {}, which `exlong-gen models clear` deletes\n", storage::cache_dir().display());
    for cache in CACHES {
        let size = DecimalBytes(cache.sizes().iter().sum()).to_string();
        text += &format!("  {:<11} {size:<11} {}\n", cache.name, cache.description);
    }
    text
}

fn list_json(console: &Console) -> Result<()> {
    for preset in Preset::all() {
        let bytes = inventory::cached_bytes(&preset);
        console.print_json(&json!({
            "kind": "preset", "name": preset.name, "description": preset.description, "licence": preset.licence,
            "base": preset.base, "adapter": preset.adapter, "java_adapter": preset.java_adapter,
            "default": preset.name == preset::DEFAULT,
            "cached": bytes.is_some(), "bytes": bytes,
        }))?;
    }
    CACHES.iter().try_for_each(|cache| {
        let sizes = cache.sizes();
        console.print_json(&json!({
            "kind": "cache", "name": cache.name, "description": cache.description,
            "path": cache.path().to_string_lossy(), "files": sizes.len(), "bytes": sizes.iter().sum::<u64>(),
        }))
    })
}
