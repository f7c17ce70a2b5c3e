//! What a contained process is given, and whose each path is.

use std::path::{Path, PathBuf};

use exlong_base::storage::canonical;

use super::{Ignored, Scratch, Secrets, Variables};

/// What C libraries and runtimes read of the system. A prefix of a name will do.
const SYSTEM: &str = "/lib/ /lib32 /lib64 /usr/lib /usr/share /usr/include /usr/local/lib /usr/local/share /proc/ /sys/ /dev/ /nix/ \
    /gnu/ /snap/ /var/cache/fontconfig /run/systemd/ /etc/ld.so /etc/localtime /etc/timezone /etc/locale /etc/passwd \
    /etc/group /etc/nsswitch /etc/hosts /etc/host.conf /etc/resolv /etc/gai /etc/services /etc/protocols /etc/ssl /etc/pki \
    /etc/crypto-policies /etc/fonts /etc/alternatives /etc/java /etc/python /etc/mime.types /etc/httpd/mime \
    /etc/httpd/conf/mime /etc/apache/mime /etc/apache2/mime /usr/local/etc/httpd/conf/mime /usr/local/etc/mime";
const SHARED_MEMORY: &str = "/dev/shm";
pub(super) const VERSION_CONTROL: [&str; 4] = [".git", ".hg", ".svn", ".jj"];

/// What a test's result may rest on.
#[derive(Clone, Default)]
pub struct Access {
    /// The user's project.
    pub original: PathBuf,
    /// Its copy in the scratch folder. It should be alone in its parent folder.
    pub copy: PathBuf,
    /// The files and folders of the copy that its build makes.
    pub outputs: Vec<PathBuf>,
    /// The runtime and the libraries, as files and folders. They may lie in the home or in the project.
    pub dependencies: Vec<PathBuf>,
    /// Folders that the build fills, each with a folder of the project from which it copies resources.
    pub resources: Vec<(PathBuf, PathBuf)>,
    pub variables: Variables,
    pub secrets: Secrets,
    pub ignored: Ignored,
}

impl Access {
    /// With no outputs and no dependencies yet.
    pub fn new(original: &Path, copy: &Path, variables: &Variables) -> Self {
        Self {
            original: canonical(original).unwrap_or(original.into()),
            copy: copy.into(),
            variables: variables.clone(),
            secrets: Secrets::of(variables.iter(), original),
            ignored: Ignored::of(original),
            ..Self::default()
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Place {
    /// Our own files in the scratch folder.
    Scratch,
    Temporary,
    /// The empty one, or the user's.
    Home,
    Project,
    /// In the project, but ignored by Git or otherwise left out of the copy.
    Ignored,
    Output,
    Runtime,
    /// Anywhere else.
    Machine,
}

/// Tells the place of any path.
pub(super) struct Places {
    access: Access,
    scratch: PathBuf,
    pub temporary: PathBuf,
    homes: [PathBuf; 2],
    /// Deepest first.
    roots: Vec<(PathBuf, Place)>,
}

impl Places {
    pub fn new(access: &Access, scratch: &Scratch) -> Self {
        let real = |path: &Path| canonical(path).unwrap_or(path.into());
        let homes = [scratch.home(), real(&std::env::home_dir().unwrap_or_default())];
        let mut roots = vec![
            (access.copy.clone(), Place::Project),
            (access.original.clone(), Place::Project),
            (scratch.path().into(), Place::Scratch),
            (scratch.temporary(), Place::Temporary),
        ];
        roots.extend(access.copy.parent().map(|beside| (beside.into(), Place::Machine)));
        roots.extend(homes.clone().map(|home| (home, Place::Home)));
        roots.extend(access.outputs.iter().map(|output| (output.clone(), Place::Output)));
        // A runtime that is installed under `/usr` does not make every program there part of it.
        let is_shared = |path: &&PathBuf| ["/usr", "/usr/local"].iter().any(|own| *path == Path::new(own));
        let dependencies =
            access.dependencies.iter().filter(|path| !is_shared(path) && !path.starts_with(scratch.path()));
        roots.extend(dependencies.flat_map(|path| [path.clone(), real(path)]).map(|path| (path, Place::Runtime)));
        let libraries = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
        roots.extend(std::env::split_paths(&libraries).map(|path| (path.components().collect(), Place::Runtime)));
        roots.retain(|(root, _)| root.is_absolute() && root.parent().is_some());
        roots.sort_by_key(|(root, _)| std::cmp::Reverse(root.components().count()));
        Self { access: access.clone(), scratch: scratch.path().into(), temporary: scratch.temporary(), homes, roots }
    }

    /// `path` is absolute, with no `..`.
    pub fn of(&self, path: &Path) -> Place {
        let text = path.as_os_str().as_encoded_bytes();
        // Comparing bytes is far quicker than comparing components, and a class path may have hundreds of roots.
        let is_below = |root: &Path| {
            let rest = text.strip_prefix(root.as_os_str().as_encoded_bytes());
            rest.is_some_and(|rest| rest.first().is_none_or(|&byte| byte == b'/'))
        };
        match self.roots.iter().find(|(root, _)| is_below(root)) {
            None if is_below(Path::new(SHARED_MEMORY)) => {
                if is_drawn_memory(path) {
                    Place::Scratch
                } else {
                    Place::Machine
                }
            }
            Some((_, Place::Project)) if self.is_left_out(path) => Place::Ignored,
            Some(&(_, place)) => place,
            None if SYSTEM.split(' ').any(|start| text.starts_with(start.as_bytes())) => Place::Runtime,
            None => Place::Machine,
        }
    }

    fn is_left_out(&self, path: &Path) -> bool {
        let users = self.of_user(path);
        let within = users.strip_prefix(&self.access.original).unwrap_or(Path::new(""));
        within.iter().any(|name| VERSION_CONTROL.iter().any(|own| name == *own))
            || self.access.ignored.covers(&users)
            || users.exists() && !path.exists()
    }

    /// The ignored file that the user's own build would have copied to this path, where ours has none.
    pub fn ignored_resource(&self, path: &Path) -> Option<PathBuf> {
        let sources =
            self.access.resources.iter().filter_map(|(to, from)| Some(from.join(path.strip_prefix(to).ok()?)));
        sources
            .filter(|source| !path.exists() && self.access.ignored.covers(source))
            .min_by_key(|source| !source.exists())
    }

    /// Whether the user's own folder of this name holds, or is meant to hold, files that the copy lacks.
    pub fn hides_files(&self, folder: &Path, is_wanted: impl Fn(&Path) -> bool) -> bool {
        let users = self.of_user(folder);
        let mut entries = users.read_dir().into_iter().flatten().flatten().map(|entry| folder.join(entry.file_name()));
        entries.any(|entry| is_wanted(&entry) && self.of(&entry) == Place::Ignored)
            || users != self.access.original && users.join(".gitignore").exists()
    }

    /// Resolving a path looks at each folder on the way.
    pub fn is_on_the_way(&self, folder: &Path) -> bool {
        ["/", SHARED_MEMORY, "/lib", "/usr", "/usr/local", "/etc", "/proc", "/sys", "/dev"]
            .iter()
            .any(|own| folder == Path::new(own))
            || self.roots.iter().any(|(root, _)| root.starts_with(folder))
    }

    pub fn is_writable(&self, path: &Path) -> bool {
        path.starts_with(&self.scratch) || is_drawn_memory(path)
    }

    /// The file that the same code would reach in the user's own build.
    pub fn of_user(&self, path: &Path) -> PathBuf {
        let (copy, original) = (self.access.copy.as_path(), self.access.original.as_path());
        let beside = copy.parent().zip(original.parent());
        let moves = [Some((copy, original)), beside, Some((&self.homes[0], &self.homes[1]))];
        let moved = moves.into_iter().flatten().find_map(|(from, to)| Some(to.join(path.strip_prefix(from).ok()?)));
        moved.map_or(path.into(), |path| path.components().collect())
    }

    /// As the user knows it.
    pub fn name(&self, path: &Path) -> String {
        let users = self.of_user(path);
        let starts = [(&self.temporary, "$TMPDIR"), (&self.access.original, ""), (&self.homes[1], "~")];
        let mut starts = starts.into_iter().filter(|(root, _)| root.parent().is_some());
        let short = starts.find_map(|(root, start)| Some(Path::new(start).join(users.strip_prefix(root).ok()?)));
        let name = self.access.secrets.redact(&short.unwrap_or(users).to_string_lossy());
        if name.is_empty() { "the project's folder".into() } else { name }
    }
}

/// The semaphores and blocks whose names a runtime draws. The others there are those of the user's own programs.
fn is_drawn_memory(path: &Path) -> bool {
    let name = path.strip_prefix(SHARED_MEMORY).ok().and_then(Path::to_str).unwrap_or_default();
    ["sem.", "psm_", "pym-", "joblib_", "torch_", "__KMP_"].iter().any(|start| name.starts_with(start))
}
