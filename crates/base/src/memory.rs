//! How much memory this process can still have.

use std::path::Path;

use sysinfo::{MemoryRefreshKind, RefreshKind, System};

/// Bytes that can be taken without swapping, and within the limits of a container or a Slurm job.
pub fn available() -> u64 {
    let system =
        System::new_with_specifics(RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram()));
    // A platform that sysinfo does not know reports zero, which must not refuse every model.
    let machine = if system.total_memory() == 0 { u64::MAX } else { system.available_memory() };
    let membership = std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    machine.min(cgroup_room(Path::new("/sys/fs/cgroup"), &membership).unwrap_or(u64::MAX))
}

/// What a version of cgroups calls things.
struct Hierarchy {
    folder: &'static str,
    limits: &'static [&'static str],
    usage: &'static str,
    /// Cached file pages count as usage, but are given up on demand.
    reclaimable: [&'static str; 2],
}

const VERSION_1: Hierarchy = Hierarchy {
    folder: "memory",
    limits: &["memory.limit_in_bytes"],
    usage: "memory.usage_in_bytes",
    reclaimable: ["total_active_file", "total_inactive_file"],
};
const VERSION_2: Hierarchy = Hierarchy {
    folder: "",
    limits: &["memory.max", "memory.high"],
    usage: "memory.current",
    reclaimable: ["active_file", "inactive_file"],
};

/// The least room in this process's group and in those above it. sysinfo reads only the top one, and Slurm and
/// systemd set their limits further down.
fn cgroup_room(root: &Path, membership: &str) -> Option<u64> {
    let room_along = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let hierarchy = match controllers {
            "" => VERSION_2,
            _ if controllers.split(',').any(|controller| controller == "memory") => VERSION_1,
            _ => return None,
        };
        let groups = Path::new(group.trim_start_matches('/')).ancestors();
        groups.filter_map(|group| hierarchy.room(&root.join(hierarchy.folder).join(group))).min()
    };
    membership.lines().filter_map(room_along).min()
}

impl Hierarchy {
    fn room(&self, group: &Path) -> Option<u64> {
        let read = |name: &str| std::fs::read_to_string(group.join(name)).unwrap_or_default();
        let number = |name: &str| read(name).trim().parse::<u64>().ok();
        let limit = self.limits.iter().filter_map(|name| number(name)).min()?;
        let statistics = read("memory.stat");
        let counters = statistics.lines().filter_map(|line| line.split_once(' '));
        let reclaimable = counters.filter(|(name, _)| self.reclaimable.contains(name));
        let reclaimable: u64 = reclaimable.filter_map(|(_, bytes)| bytes.parse::<u64>().ok()).sum();
        Some(limit.saturating_sub(number(self.usage).unwrap_or(0).saturating_sub(reclaimable)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn room(membership: &str, files: &[(&str, &str)]) -> Option<u64> {
        let root = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = root.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        cgroup_room(root.path(), membership)
    }

    #[test]
    fn the_tightest_group_above_the_process_counts_and_file_pages_are_free() {
        let files = [
            ("job/step/memory.max", "max\n"),
            ("job/memory.max", "1000\n"),
            ("job/memory.current", "900\n"),
            ("job/memory.stat", "anon 200\nactive_file 300\ninactive_file 400\n"),
            ("memory.max", "5000\n"),
        ];
        assert_eq!(room("0::/job/step\n", &files), Some(800));
        assert_eq!(room("0::/job/step\n", &files[..1]), None);
    }

    #[test]
    fn a_container_on_version_1_sees_its_group_at_the_top() {
        let files = [("memory/memory.limit_in_bytes", "1000"), ("memory/memory.usage_in_bytes", "250")];
        assert_eq!(room("5:cpu:/x\n4:memory:/docker/abc\n", &files), Some(750));
    }
}
