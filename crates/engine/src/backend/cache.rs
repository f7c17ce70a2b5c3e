//! Keeps packed weights in a file, which later starts only have to map.
//!
//! The file is the bytes, their checksum, and a seal: a digest of everything that went into them, the
//! format's version included. Its name comes from the same digest. Every start checks all of it, and makes a damaged
//! file again. Where none can be written the weights stay in memory.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write as _};
use std::path::{Path, PathBuf};

use exlong_base::digest::Digest;
use exlong_base::{Error, Progress, Result, caches, checksum, lock, size, storage};
use exlong_kernels::{Cpu, PACKING_VERSION};
use memmap2::{Mmap, MmapMut, MmapOptions};

use crate::model::weights::Weights;

/// Changes whenever the same model is laid out differently.
const FILE_VERSION: u32 = 3;
/// Less than this is over before anybody could read about it.
const WORTH_REPORTING_BYTES: usize = 32 << 20;
/// A cache is not worth a disk so full that the user's own output fails.
const SPARE_DISK_BYTES: u64 = 100_000_000;

/// Takes each piece and its offset, in order. There may be gaps of padding between them.
pub(super) type Write<'a> = &'a mut dyn FnMut(usize, &[u8]) -> Result<()>;

/// What a file holds, and how to make it.
pub(super) struct Contents<'a> {
    pub weights: &'a dyn Weights,
    /// Tells apart the files of one model, in lower-case letters and digits.
    pub form: &'a str,
    pub cpu: &'a Cpu,
    pub bytes: usize,
    /// So many of the first bytes are all in constant use.
    pub resident: usize,
    pub fill: &'a dyn Fn(Write) -> Result<()>,
}

pub(super) struct Packed {
    pub bytes: Mmap,
    file: Option<File>,
}

impl Packed {
    /// Copies bytes without making their pages ours. Those of a large embedding would add a quarter to a small model.
    pub fn read(&self, start: usize, out: &mut [u8]) {
        let mut read = |mut file: &File| file.seek(SeekFrom::Start(start as u64)).and_then(|_| file.read_exact(out));
        if self.file.as_ref().is_none_or(|file| read(file).is_err()) {
            out.copy_from_slice(&self.bytes[start..][..out.len()]);
        }
    }
}

/// A folder that cannot be written is no failure, and [`load`] says so.
pub(super) fn folder() -> Result<PathBuf> {
    caches::limit()?;
    Ok(caches::PACKED.open().unwrap_or_else(|_| caches::PACKED.path()))
}

pub(super) fn report(progress: &Progress, task: &str, done: usize, bytes: usize) {
    if bytes >= WORTH_REPORTING_BYTES {
        progress.bytes(task, done as u64, bytes as u64);
    }
}

pub(super) fn load(contents: &Contents, folder: &Path, progress: &Progress) -> Result<Packed> {
    let Contents { weights, form, cpu, .. } = *contents;
    let Some(fingerprint) = weights.fingerprint() else {
        return fill_memory(contents.bytes, contents.fill);
    };
    // Instruction sets round the merge differently, and results must not depend on who filled the cache.
    let inputs = format!("{fingerprint} {:?} {form} {}", weights.config(), cpu.isa().name());
    let digest = Digest::of(format!("{FILE_VERSION} {PACKING_VERSION} {inputs}")).hex();
    let seal = format!("\nexlong-gen packed weights {FILE_VERSION}.{PACKING_VERSION} {digest}\n");
    let path = folder.join(format!("{}-{form}.packed", &digest[..32]));
    let cached = || map(&path, contents, &seal).inspect(|_| progress.detail(format!("mapped {}", path.display())));
    if let Ok(packed) = cached() {
        return Ok(packed);
    }
    let turn = take_turn(folder, progress);
    match cached() {
        Ok(packed) => return Ok(packed),
        Err(error) if error.kind() == io::ErrorKind::InvalidData => {
            progress.notice(format!("{} is damaged; packing the weights again", path.display()));
            // It would only take the space of the new one.
            let _ = fs::remove_file(&path);
        }
        Err(_) => {}
    }

    let mut weights_failed = false;
    let written = check_space(folder, contents).and_then(|()| {
        storage::write_atomically(&path, |file| {
            let mut out = Appender { file: BufWriter::new(file), length: 0, sum: Default::default(), failed: false };
            let failed = |error| Error::io("write", &path, error);
            let packed = (contents.fill)(&mut |offset, bytes| out.append(offset, bytes).map_err(failed));
            weights_failed = packed.is_err() && !out.failed;
            packed.and_then(|()| out.finish(contents.bytes, &seal).map_err(failed))
        })
    });
    drop(turn);
    match written.and_then(|()| cached().map_err(|error| Error::io("map", &path, error))) {
        Err(error) if !weights_failed => {
            progress
                .notice(format!("not caching the packed weights, so each start packs them: {}", error.with_causes()));
            fill_memory(contents.bytes, contents.fill)
        }
        outcome => outcome.inspect(|_| {
            if folder == caches::PACKED.path() {
                caches::trim();
            }
        }),
    }
}

/// Zeroed memory that the system provides only as it is written.
pub fn reserve(bytes: usize) -> Result<MmapMut> {
    let memory = MmapOptions::new().len(bytes).no_reserve_swap().map_anon().map_err(|error| {
        Error::environment(format!("cannot reserve {} of memory", size::decimal(bytes as u64)))
            .with_hint("raise the limit on virtual memory (ulimit -v), or choose a smaller model")
            .with_source(error)
    })?;
    // Only advice: without huge pages it is a little slower.
    #[cfg(target_os = "linux")]
    let _ = memory.advise(memmap2::Advice::HugePage);
    Ok(memory)
}

/// With no file behind it.
pub(super) fn fill_memory(bytes: usize, fill: &dyn Fn(Write) -> Result<()>) -> Result<Packed> {
    let mut memory = reserve(bytes)?;
    fill(&mut |offset, bytes| {
        memory[offset..][..bytes.len()].copy_from_slice(bytes);
        Ok(())
    })?;
    let failed = |error| Error::environment("cannot protect the weights").with_source(error);
    Ok(Packed { bytes: memory.make_read_only().map_err(failed)?, file: None })
}

fn map(path: &Path, contents: &Contents, seal: &str) -> io::Result<Packed> {
    let file = File::open(path)?;
    caches::hold(&file);
    // SAFETY: the mapping is read-only, and these files are only ever renamed into place or deleted.
    let packed = unsafe { Mmap::map(&file) }?;
    let damaged = || io::Error::new(io::ErrorKind::InvalidData, "it is not what was written");
    let sum = packed.get(contents.bytes..).and_then(|end| end.strip_suffix(seal.as_bytes())).ok_or_else(damaged)?;
    let resident = contents.resident;
    // Only advice. One pass now is much quicker than a fault for each page during the first step.
    #[cfg(target_os = "linux")]
    for advice in [memmap2::Advice::HugePage, memmap2::Advice::PopulateRead] {
        let _ = packed.advise_range(advice, 0, resident);
    }
    let mut found = checksum::Running::after(&packed[..resident]);
    (&file).seek(SeekFrom::Start(resident as u64))?;
    found.add_all((&file).take((contents.bytes - resident) as u64))?;
    if found.finish() != sum {
        return Err(damaged());
    }
    Ok(Packed { bytes: packed, file: Some(file) })
}

/// Waits for any other process that is packing, perhaps the same weights.
/// Where folders cannot be locked, each process packs for itself.
fn take_turn(folder: &Path, progress: &Progress) -> Option<File> {
    fs::create_dir_all(folder).ok()?;
    let turn = File::open(folder).ok()?;
    lock::wait(&turn, || progress.notice("waiting for another process that is packing weights")).ok().map(|()| turn)
}

fn check_space(folder: &Path, contents: &Contents) -> Result<()> {
    match fs4::available_space(folder) {
        Ok(free) if free < contents.bytes as u64 + SPARE_DISK_BYTES => {
            let (needed, free) = (size::decimal(contents.bytes as u64), size::decimal(free));
            Err(Error::environment(format!("they take {needed}, and {} has {free} free", folder.display())))
        }
        _ => Ok(()),
    }
}

struct Appender<'a> {
    file: BufWriter<&'a mut File>,
    length: usize,
    sum: checksum::Running,
    failed: bool,
}

impl Appender<'_> {
    fn append(&mut self, offset: usize, bytes: &[u8]) -> io::Result<()> {
        let padding = vec![0; offset - self.length];
        self.length = offset + bytes.len();
        [&padding, bytes].iter().for_each(|bytes| self.sum.add(bytes));
        self.file.write_all(&padding).and_then(|()| self.file.write_all(bytes)).inspect_err(|_| self.failed = true)
    }

    fn finish(mut self, length: usize, seal: &str) -> io::Result<()> {
        self.append(length, &[])?;
        self.file.write_all(&self.sum.finish())?;
        self.file.write_all(seal.as_bytes())?;
        self.file.flush()
    }
}
