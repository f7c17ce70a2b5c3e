//! Keeps packed weights in a file, which later starts only have to map.
//!
//! The file is the bytes of the [`Plan`], then a seal: a digest of everything that went into them, the
//! format's version included. Its name comes from the same digest. A file of another length or with another
//! seal is made again, and where none can be written the weights stay in memory.

use std::fs::{self, File, FileTimes, TryLockError};
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::time::{Duration, SystemTime};

use exlong_kernels::{Cpu, PACKING_VERSION};
use indicatif::DecimalBytes;
use memmap2::{Mmap, MmapMut, MmapOptions};

use super::pack::pack;
use super::plan::Plan;
use crate::digest::Digest;
use crate::model::weights::Weights;
use crate::{Error, Progress, Result, storage};

/// Changes whenever [`Plan`] lays the same model out differently.
const FILE_VERSION: u32 = 1;
/// A cache is not worth a disk so full that the user's own output fails.
const SPARE_DISK_BYTES: u64 = 100_000_000;
/// Each adapter that is tried once leaves a file as large as the model.
const MOST_IDLE: Duration = Duration::from_secs(30 * 24 * 3600);

pub(super) fn load(weights: &dyn Weights, plan: &Plan, cpu: &Cpu, folder: &Path, progress: &Progress) -> Result<Mmap> {
    let Some(fingerprint) = weights.fingerprint() else {
        return pack_in_memory(weights, plan, cpu, progress);
    };
    // Instruction sets round the merge differently, and results must not depend on who filled the cache.
    let inputs = format!("{fingerprint} {:?} {:?} {}", weights.config(), plan.format, cpu.isa().name());
    let digest = Digest::of(format!("{FILE_VERSION} {PACKING_VERSION} {inputs}")).hex();
    let seal = format!("\nexlong-gen packed weights {FILE_VERSION}.{PACKING_VERSION} {digest}\n");
    let path = folder.join(format!("{}-{:?}.packed", &digest[..32], plan.format).to_lowercase());
    let cached = || map(&path, plan, &seal).inspect(|_| progress.detail(format!("mapped {}", path.display())));
    if let Ok(packed) = cached() {
        return Ok(packed);
    }
    let turn = take_turn(folder, progress);
    if let Ok(packed) = cached() {
        return Ok(packed);
    }

    let mut weights_failed = false;
    let written = check_space(folder, plan).and_then(|()| {
        storage::write_atomically(&path, |file| {
            let mut out = Appender { file: BufWriter::new(file), length: 0, failed: false };
            let mut append = |offset, bytes: &[u8]| out.append(offset, bytes).map_err(|e| Error::io("write", &path, e));
            let packed =
                pack(weights, plan, cpu, progress, &mut append).and_then(|()| append(plan.bytes, seal.as_bytes()));
            weights_failed = packed.is_err() && !out.failed;
            packed.and_then(|()| out.file.flush().map_err(|error| Error::io("write", &path, error)))
        })
    });
    drop(turn);
    match written.and_then(|()| cached().map_err(|error| Error::io("map", &path, error))) {
        Err(error) if !weights_failed => {
            progress
                .notice(format!("not caching the packed weights, so each start packs them: {}", error.with_causes()));
            pack_in_memory(weights, plan, cpu, progress)
        }
        outcome => outcome,
    }
}

/// Zeroed memory that the system provides only as it is written.
pub(crate) fn reserve(bytes: usize) -> Result<MmapMut> {
    let memory = MmapOptions::new().len(bytes).no_reserve_swap().map_anon().map_err(|error| {
        Error::environment(format!("cannot reserve {} of memory", DecimalBytes(bytes as u64)))
            .with_hint("raise the limit on virtual memory (ulimit -v), or choose a smaller model")
            .with_source(error)
    })?;
    // Only advice: without huge pages it is a little slower.
    #[cfg(target_os = "linux")]
    let _ = memory.advise(memmap2::Advice::HugePage);
    Ok(memory)
}

fn pack_in_memory(weights: &dyn Weights, plan: &Plan, cpu: &Cpu, progress: &Progress) -> Result<Mmap> {
    let mut memory = reserve(plan.bytes)?;
    pack(weights, plan, cpu, progress, |offset, bytes| {
        memory[offset..][..bytes.len()].copy_from_slice(bytes);
        Ok(())
    })?;
    memory.make_read_only().map_err(|error| Error::environment("cannot protect the weights").with_source(error))
}

fn map(path: &Path, plan: &Plan, seal: &str) -> io::Result<Mmap> {
    let file = File::open(path)?;
    // Many file systems do not note a read by themselves. Where this fails, the file may be packed again.
    let _ = file.set_times(FileTimes::new().set_accessed(SystemTime::now()));
    // SAFETY: the mapping is read-only, and these files are only ever renamed into place or deleted.
    let packed = unsafe { Mmap::map(&file) }?;
    if packed.get(plan.bytes..) != Some(seal.as_bytes()) {
        return Err(io::Error::new(io::ErrorKind::InvalidData, "it is not what was written"));
    }
    // Only advice. One pass now is much quicker than a fault for each page during the first step.
    #[cfg(target_os = "linux")]
    for advice in [memmap2::Advice::HugePage, memmap2::Advice::PopulateRead] {
        let _ = packed.advise_range(advice, 0, plan.embedding.at.start);
    }
    Ok(packed)
}

/// Waits for any other process that is packing, perhaps the same weights, and deletes what killed ones left and
/// what nobody uses. Where folders cannot be locked, each process packs for itself.
fn take_turn(folder: &Path, progress: &Progress) -> Option<File> {
    fs::create_dir_all(folder).ok()?;
    let lock = File::open(folder).ok()?;
    match lock.try_lock() {
        Ok(()) => {}
        Err(TryLockError::WouldBlock) => {
            progress.notice("waiting for another process that is packing weights");
            lock.lock().ok()?;
        }
        Err(TryLockError::Error(_)) => return None,
    }
    for path in fs::read_dir(folder).ok()?.flatten().map(|entry| entry.path()) {
        if path.extension().is_some_and(|extension| extension == "part" || extension == "packed" && is_idle(&path)) {
            // One that cannot be removed only takes up space.
            let _ = fs::remove_file(path);
        }
    }
    Some(lock)
}

fn is_idle(path: &Path) -> bool {
    let last_use = path.metadata().and_then(|file| Ok(file.accessed()?.max(file.modified()?)));
    last_use.is_ok_and(|time| time.elapsed().is_ok_and(|idle| idle > MOST_IDLE))
}

fn check_space(folder: &Path, plan: &Plan) -> Result<()> {
    match fs4::available_space(folder) {
        Ok(free) if free < plan.bytes as u64 + SPARE_DISK_BYTES => {
            let (needed, free) = (DecimalBytes(plan.bytes as u64), DecimalBytes(free));
            Err(Error::environment(format!("they take {needed}, and {} has {free} free", folder.display())))
        }
        _ => Ok(()),
    }
}

struct Appender<'a> {
    file: BufWriter<&'a mut File>,
    length: usize,
    failed: bool,
}

impl Appender<'_> {
    fn append(&mut self, offset: usize, bytes: &[u8]) -> io::Result<()> {
        let padding = vec![0; offset - self.length];
        self.length = offset + bytes.len();
        self.file.write_all(&padding).and_then(|()| self.file.write_all(bytes)).inspect_err(|_| self.failed = true)
    }
}
