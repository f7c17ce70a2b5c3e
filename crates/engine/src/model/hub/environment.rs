//! The variables of Python's `huggingface_hub`, read in one place.

use std::path::PathBuf;
use std::time::Duration;

use exlong_base::storage::{path_from_env, user_cache_dir};
use exlong_base::{Error, Result};
use hyper_util::client::proxy::matcher::Matcher;

pub struct Environment {
    pub cache: PathBuf,
    /// With no `/` at its end.
    pub endpoint: String,
    pub token: Option<String>,
    pub offline: bool,
    pub uses_xet: bool,
    /// How long the hub may take to say what a file is.
    pub lookup_timeout: Duration,
    /// How long a download may stall.
    pub download_timeout: Duration,
}

impl Environment {
    pub fn read() -> Self {
        let home = path("HF_HOME").unwrap_or_else(|| user_cache_dir().join("huggingface"));
        let saved_token = || {
            let saved = std::fs::read_to_string(path("HF_TOKEN_PATH").unwrap_or_else(|| home.join("token"))).ok()?;
            not_blank(&saved)
        };
        let token = text("HF_TOKEN").or_else(|| text("HUGGING_FACE_HUB_TOKEN")).or_else(saved_token);
        let endpoint = text("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into());
        Self {
            cache: path("HF_HUB_CACHE").or_else(|| path("HUGGINGFACE_HUB_CACHE")).unwrap_or_else(|| home.join("hub")),
            endpoint: endpoint.trim_end_matches('/').to_owned(),
            token: token.filter(|_| !is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN")),
            offline: is_on("HF_HUB_OFFLINE") || is_on("TRANSFORMERS_OFFLINE"),
            uses_xet: !is_on("HF_HUB_DISABLE_XET"),
            lookup_timeout: seconds("HF_HUB_ETAG_TIMEOUT", 10),
            download_timeout: seconds("HF_HUB_DOWNLOAD_TIMEOUT", 30),
        }
    }

    /// Every client that hf-hub makes passes over a proxy that it cannot use, and would connect directly.
    pub(super) fn check_proxy(&self) -> Result<()> {
        let Ok(hub) = self.endpoint.parse() else { return Ok(()) };
        let exempt = text("NO_PROXY").or_else(|| text("no_proxy")).unwrap_or_default();
        let is_exempt = Matcher::builder().all("proxy").no(exempt).build_lossy().intercept(&hub).is_none();
        if is_exempt || Matcher::from_env().intercept(&hub).is_some() {
            return Ok(());
        }
        let own = if hub.scheme_str() == Some("http") { "HTTP_PROXY" } else { "HTTPS_PROXY" };
        let mut names = [own, "ALL_PROXY"].into_iter().flat_map(|name| [name.to_owned(), name.to_lowercase()]);
        names.find(|name| text(name).is_some()).map_or(Ok(()), |name| {
            Err(Error::environment(format!("cannot use the proxy that {name} names"))
                .with_hint("write it as SCHEME://HOST:PORT with http, https, socks4, socks5 or socks5h, or unset it"))
        })
    }
}

fn not_blank(value: &str) -> Option<String> {
    Some(value.trim_start_matches('\u{feff}').trim().to_owned()).filter(|value| !value.is_empty())
}

fn text(name: &str) -> Option<String> {
    not_blank(&std::env::var(name).ok()?)
}

/// Python expands a leading `~`, which a shell leaves alone within quotes.
fn path(name: &str) -> Option<PathBuf> {
    let path = path_from_env(name)?;
    let expanded = path.strip_prefix("~").ok().and_then(|rest| Some(std::env::home_dir()?.join(rest)));
    Some(expanded.unwrap_or(path))
}

fn is_on(name: &str) -> bool {
    text(name).is_some_and(|value| ["1", "on", "yes", "true"].iter().any(|on| value.eq_ignore_ascii_case(on)))
}

fn seconds(name: &str, default: u64) -> Duration {
    const DAY: u64 = 24 * 60 * 60;
    let given = text(name).and_then(|value| value.parse::<u64>().ok()).filter(|&seconds| seconds > 0);
    Duration::from_secs(given.unwrap_or(default).min(DAY))
}
