//! A download through Xet, the hub's chunked storage.
//!
//! hf-hub names such a file unchecked, and would start it again after a break. So it gets a cache of its own, from
//! which what has arrived is taken. Xet writes a file in order, so that is always its beginning.

use std::path::{Path, PathBuf};
use std::pin::pin;
use std::time::{Duration, Instant};
use std::{fs, io};

use hf_hub::HFResult;

use super::client::{Runtime, timed_out, within};
use super::download::{Download, length};

const POLL: Duration = Duration::from_millis(100);

impl Download {
    pub fn receive_through_xet(&self) -> HFResult<()> {
        let repository = self.repo.on(&self.client.builder().cache_dir(self.xet_cache()).build()?);
        let request = repository.download_file().filename(&self.name).revision(&self.remote.commit).send();
        let (report, files, patience) = (self.reporter(), self.xet_files(), self.client.environment.download_timeout);
        // Xet's tasks outlive a dropped download, but not their runtime.
        Runtime::new()?.block_on(async {
            let (mut request, mut furthest, mut since) = (pin!(request), 0, Instant::now());
            loop {
                let outcome = within(POLL, &mut request).await;
                let done = files.iter().map(|file| length(file)).fold(furthest, u64::max);
                if done > furthest {
                    report(done);
                    (furthest, since) = (done, Instant::now());
                }
                match outcome {
                    Ok(outcome) => return outcome.map(drop),
                    Err(_) if since.elapsed() > patience => return Err(timed_out(patience)),
                    Err(_) => {}
                }
            }
        })
    }

    /// Moves what Xet has brought, in this run or one that was killed, to `partial`.
    pub fn take_from_xet(&self, partial: &Path) -> io::Result<()> {
        for file in self.xet_files().iter().filter(|file| length(file) > length(partial)) {
            fs::rename(file, partial)?;
        }
        // A folder that stays behind does no harm.
        let _ = fs::remove_dir_all(self.xet_cache());
        Ok(())
    }

    /// The file's names while it arrives and afterwards.
    pub fn xet_files(&self) -> [PathBuf; 2] {
        let blob = self.xet_cache().join(self.repo.folder_name()).join("blobs").join(&self.remote.etag);
        [blob.with_added_extension("incomplete"), blob]
    }

    fn xet_cache(&self) -> PathBuf {
        self.client.environment.cache.join(self.repo.folder_name()).join(format!(".xet-{}", self.remote.etag))
    }
}
