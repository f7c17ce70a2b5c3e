//! The flags of the commands that can use a remote model in place of a local one.

use std::num::NonZeroUsize;
use std::time::Duration;

use clap::Args;
use exlong_gen::{Endpoint, Progress, Result, Session};

use super::checking::seconds;
use super::options::ModelArgs;

#[derive(Args)]
#[command(next_help_heading = "Model")]
pub(super) struct AnyModelArgs {
    #[command(flatten)]
    pub local: ModelArgs,

    /// An OpenAI-compatible server, such as http://localhost:11434/v1. --model is then its name for the model, and any
    /// key comes from EXLONG_GEN_API_KEY
    #[arg(long, value_name = "URL", requires = "model")]
    #[arg(conflicts_with_all = ["adapter", "device", "precision", "threads"])]
    endpoint: Option<String>,

    /// How many requests the server gets at once [default: 4]
    #[arg(long, value_name = "N", requires = "endpoint")]
    endpoint_concurrency: Option<NonZeroUsize>,

    /// The server's context [default: what it says, else 4096]
    #[arg(long, value_name = "TOKENS", requires = "endpoint")]
    endpoint_context: Option<NonZeroUsize>,

    /// How long a request may go without more text [default: 600]
    #[arg(long, value_name = "SECONDS", value_parser = seconds, requires = "endpoint")]
    endpoint_timeout: Option<Duration>,
}

impl AnyModelArgs {
    pub fn endpoint(&self) -> Result<Option<Endpoint>> {
        let Some(url) = &self.endpoint else { return Ok(None) };
        let mut endpoint = Endpoint::new(url, self.local.options().model.unwrap_or_default())?;
        endpoint.context = self.endpoint_context.map(NonZeroUsize::get);
        endpoint.concurrency = self.endpoint_concurrency.map_or(endpoint.concurrency, NonZeroUsize::get);
        endpoint.timeout = self.endpoint_timeout.unwrap_or(endpoint.timeout);
        Ok(Some(endpoint))
    }

    pub fn session(&self, progress: &Progress) -> Result<Session> {
        Ok(match self.endpoint()? {
            Some(endpoint) => Session::new(endpoint, progress),
            None => Session::new(self.local.options(), progress),
        })
    }
}
