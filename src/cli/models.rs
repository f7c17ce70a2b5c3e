//! `exlong-gen models`

use clap::builder::PossibleValuesParser;
use clap::{Args, Subcommand};
use exlong_gen::models::{self, CACHES, Preset};
use exlong_gen::{ModelOptions, Result};
use indicatif::DecimalBytes;
use serde_json::json;

use super::Outcome;
use super::console::Console;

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
            models::pull(&ModelOptions { adapter: adapter.clone(), ..ModelOptions::new(name) }, &console.progress())?;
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
    let mut text = format!("Presets, downloaded to {}\n", models::download_dir().display());
    for preset in Preset::all() {
        let state = if models::cached_bytes(&preset).is_some() { "cached" } else { "not cached" };
        let default = if preset.name == models::DEFAULT { "; the default" } else { "" };
        text += &format!("  {:<11} {state:<11} {}; {}{default}\n", preset.name, preset.description, preset.licence);
    }
    text += &format!("\nCaches in {}, which `exlong-gen models clear` deletes\n", models::cache_dir().display());
    for cache in CACHES {
        let size = DecimalBytes(cache.sizes().iter().sum()).to_string();
        text += &format!("  {:<11} {size:<11} {}\n", cache.name, cache.description);
    }
    text
}

fn list_json(console: &Console) -> Result<()> {
    for preset in Preset::all() {
        let bytes = models::cached_bytes(&preset);
        console.print_json(&json!({
            "kind": "preset", "name": preset.name, "description": preset.description, "licence": preset.licence,
            "base": preset.base, "adapter": preset.adapter, "java_adapter": preset.task_adapters.get("java"),
            "default": preset.name == models::DEFAULT,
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
