//! The user's choice of device and precision.

use std::fmt;
use std::str::FromStr;

use exlong_base::{Error, Result};

/// Where the model runs.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Device {
    /// A GPU if one is usable, else the CPU.
    #[default]
    Auto,
    Cpu,
    /// The card with this number. With none, the first; a batch then uses every card.
    Cuda(Option<usize>),
}

impl FromStr for Device {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let card = text.strip_prefix("cuda:").and_then(|number| number.parse().ok());
        match text {
            "auto" => Ok(Self::Auto),
            "cpu" => Ok(Self::Cpu),
            _ if text == "cuda" || card.is_some() => Ok(Self::Cuda(card)),
            _ => Err(Error::input(format!("unknown device '{text}': choose auto, cpu, cuda or cuda:N"))),
        }
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Auto => f.write_str("auto"),
            Self::Cpu => f.write_str("cpu"),
            Self::Cuda(None) => f.write_str("cuda"),
            Self::Cuda(Some(card)) => write!(f, "cuda:{card}"),
        }
    }
}

/// How the weights are held while the model runs.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Precision {
    /// On the CPU `Stored` if there is such a thing, else `Q8`; on a GPU the most exact of `Bf16`, `Q8` and `Q4` that fits.
    #[default]
    Auto,
    F32,
    Bf16,
    /// 8-bit floats for weights, their inputs and the KV cache: the fastest for batches, on GPUs that have them.
    Fp8,
    Q8,
    Q4,
    /// The 4 to 6 bits of a GGUF file, unchanged. Reports name it; as a choice it means `Auto`.
    Stored,
}

impl FromStr for Precision {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        [Self::Auto, Self::F32, Self::Bf16, Self::Fp8, Self::Q8, Self::Q4]
            .into_iter()
            .find(|precision| precision.to_string() == text)
            .ok_or_else(|| Error::input(format!("unknown precision '{text}': choose auto, f32, bf16, fp8, q8 or q4")))
    }
}

impl fmt::Display for Precision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Auto => "auto",
            Self::F32 => "f32",
            Self::Bf16 => "bf16",
            Self::Fp8 => "fp8",
            Self::Q8 => "q8",
            Self::Q4 => "q4",
            Self::Stored => "stored",
        })
    }
}
