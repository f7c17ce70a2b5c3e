//! `serve`: OpenAI's API for a local model.

use clap::Args;
use exlong_gen::{Engine, Result, Server, ServerOptions};

use super::interrupt::Interrupt;
use super::options::ModelArgs;
use super::{Console, Outcome};

#[derive(Args)]
#[command(mut_arg("model", |arg| arg.required(true).help("A preset, a hub id, a folder or a file")))]
pub(super) struct ServeArgs {
    /// The address to listen on; any but loopback needs a key in EXLONG_GEN_API_KEY
    #[arg(long, default_value_t = ServerOptions::default().host)]
    host: String,

    /// 0 takes a free port
    #[arg(long, value_name = "N", default_value_t = ServerOptions::default().port)]
    port: u16,

    /// What clients call the model [default: as --model]
    #[arg(long)]
    name: Option<String>,

    /// The most requests that may be running or waiting
    #[arg(long, value_name = "N", default_value_t = ServerOptions::default().max_requests)]
    max_requests: usize,

    #[command(flatten)]
    model: ModelArgs,
}

pub(super) fn run(args: &ServeArgs, console: &Console) -> Result<Outcome> {
    let (interrupt, progress) = (Interrupt::install(), console.progress());
    let ServeArgs { host, port, name, max_requests, model } = args;
    let options = ServerOptions { host: host.clone(), port: *port, name: name.clone(), max_requests: *max_requests };
    let server = Server::bind(&options)?;
    let engine = Engine::load(&model.options(), &progress)?;

    let (name, description) = (name.as_deref().unwrap_or(engine.model_name()), engine.description());
    let key = if server.has_key() { "; clients must send the key in EXLONG_GEN_API_KEY" } else { "" };
    console.notice(&format!(
        "serving {name} at {} on {}, with a context of {} tokens{key}",
        description.precision,
        description.device,
        engine.context()
    ));
    let cancel = interrupt.defer();
    console.print(&format!("http://{}/v1\n", server.address()))?;
    server.run(engine, cancel, &progress).map(|()| Outcome::Done)
}
