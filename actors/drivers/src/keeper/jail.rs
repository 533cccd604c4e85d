//! The `exec` driver's isolation. All of this runs in the new process, before its program.
//!
//! The root is the task's folder, with the host's programs mounted into it. The mounts exist in the task's namespace
//! only, so they vanish with it, and no clean-up on the host can delete through them.

use std::fs;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::fs::symlink;
use std::path::{Component, Path, PathBuf};

use cap_std::fs::{Dir, OpenOptions};
use rustix::fs::{CWD, FileType, Mode};
use rustix::mount::{
    self, FsMountFlags, FsOpenFlags, MountAttrFlags, MountFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags,
    UnmountFlags,
};
use rustix::thread::{self, CapabilitySet, CapabilitySets, ThreadNameSpaceType};
use troupe_wire::keeper::{Jail, Mount};

use super::children::Process;
use crate::Context;
use crate::descriptor::path_of;

const SHARED: &str = "alloc";

/// The flags that a task is forked with.
pub fn namespaces(jail: &Jail) -> i32 {
    let flag = |wanted: bool, flag| if wanted { flag } else { 0 };
    libc::CLONE_NEWNS | flag(jail.own_pids, libc::CLONE_NEWPID) | flag(jail.own_ipc, libc::CLONE_NEWIPC)
}

pub fn enter(task: &Process) -> io::Result<()> {
    let kinds = ThreadNameSpaceType::MOUNT | ThreadNameSpaceType::INTER_PROCESS_COMMUNICATION;
    thread::move_into_thread_name_spaces(task.as_fd(), kinds).cannot("enter the task's namespaces")
}

pub fn build(jail: &Jail, task_folder: &Path) -> io::Result<()> {
    mount::mount_change("/", MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC)?;
    let trees = gather(jail, task_folder)?;

    mount::mount_bind_recursive(task_folder, task_folder)?;
    std::env::set_current_dir(task_folder)?;
    rustix::process::pivot_root(".", ".").cannot("make the task's folder its root")?;
    mount::unmount(".", UnmountFlags::DETACH)?;
    std::env::set_current_dir("/")?;

    // From here on no link that the task has left in its folder can lead outside it.
    for (inside, tree) in trees {
        let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_SYMLINKS;
        mount::move_mount(tree, "", CWD, &inside, flags).cannot(format_args!("mount /{}", inside.display()))?;
    }
    mount_devices().cannot("make /dev")?;
    mount_kernel_views().cannot("mount /proc and /sys")
}

/// Makes each mount point, and returns what to attach there, parents first.
fn gather(jail: &Jail, task_folder: &Path) -> io::Result<Vec<(PathBuf, OwnedFd)>> {
    let open = |folder| Dir::open_ambient_dir(folder, cap_std::ambient_authority());
    let (root, shared) = (open(task_folder)?, open(&jail.shared_folder)?);
    let system: Vec<&Mount> = jail.system.iter().filter(|mount| mount.host.exists()).collect();
    for folder in ["dev", "proc", "sys", SHARED] {
        root.create_dir_all(folder)?;
    }
    for mount in system.iter().copied().chain(&jail.volumes) {
        let inside = relative(&mount.inside);
        let (folder, path) = inside.strip_prefix(SHARED).map_or((&root, inside.as_path()), |path| (&shared, path));
        make_mount_point(folder, path, &mount.host).cannot(format_args!("mount {:?} at {inside:?}", mount.host))?;
    }

    let shared = Mount { host: jail.shared_folder.clone(), inside: SHARED.into(), ..Mount::default() };
    let mut trees = Vec::new();
    for mount in system {
        // What the task's folder has there, such as a template or a volume's mount point, is laid over the host's.
        let own = root.open_dir(relative(&mount.inside)).ok();
        let tree = match own.filter(|own| own.entries().is_ok_and(|mut entries| entries.next().is_some())) {
            Some(own) => overlay(&own, &mount.host),
            None => bind(mount),
        };
        trees.push((relative(&mount.inside), tree.cannot(format_args!("mount {:?}", mount.host))?));
    }
    for mount in jail.volumes.iter().chain([&shared]) {
        trees.push((relative(&mount.inside), bind(mount).cannot(format_args!("mount {:?}", mount.host))?));
    }
    trees.sort_by_key(|(inside, _)| inside.components().count());
    Ok(trees)
}

/// The path as seen from the task's root, above which `..` does not lead.
fn relative(inside: &Path) -> PathBuf {
    inside.components().fold(PathBuf::new(), |mut path, part| {
        match part {
            Component::Normal(name) => path.push(name),
            Component::ParentDir => drop(path.pop()),
            _ => {}
        }
        path
    })
}

fn make_mount_point(folder: &Dir, path: &Path, host: &Path) -> io::Result<()> {
    if fs::metadata(host)?.is_dir() {
        return folder.create_dir_all(path);
    }
    path.parent().map_or(Ok(()), |parent| folder.create_dir_all(parent))?;
    if folder.exists(path) {
        return Ok(());
    }
    folder.open_with(path, OpenOptions::new().write(true).create_new(true)).map(drop)
}

fn bind(mount: &Mount) -> io::Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC | OpenTreeFlags::AT_RECURSIVE;
    let tree = mount::open_tree(CWD, &mount.host, flags)?;
    let attributes = libc::mount_attr {
        attr_set: libc::MOUNT_ATTR_NOSUID | if mount.read_only { libc::MOUNT_ATTR_RDONLY } else { 0 },
        attr_clr: 0,
        propagation: if mount.follows_host { libc::MS_SLAVE } else { libc::MS_PRIVATE },
        userns_fd: 0,
    };
    let (flags, size) = (libc::AT_EMPTY_PATH | libc::AT_RECURSIVE, size_of_val(&attributes));
    // SAFETY: the path and the attributes outlive the call, and the size is theirs.
    let done =
        unsafe { libc::syscall(libc::SYS_mount_setattr, tree.as_raw_fd(), c"".as_ptr(), flags, &attributes, size) };
    if done == 0 { Ok(tree) } else { Err(io::Error::last_os_error()) }
}

fn overlay(own: &Dir, host: &Path) -> io::Result<OwnedFd> {
    // By descriptor, since a path may hold the characters that separate layers.
    let host = fs::File::open(host)?;
    let layers = format!("{}:{}", path_of(own).display(), path_of(&host).display());
    let config = mount::fsopen("overlay", FsOpenFlags::FSOPEN_CLOEXEC)?;
    mount::fsconfig_set_string(&config, "lowerdir", layers)?;
    mount::fsconfig_create(&config)?;
    let attributes = MountAttrFlags::MOUNT_ATTR_RDONLY | MountAttrFlags::MOUNT_ATTR_NOSUID;
    Ok(mount::fsmount(&config, FsMountFlags::FSMOUNT_CLOEXEC, attributes)?)
}

fn mount_devices() -> io::Result<()> {
    let flags = MountFlags::NOSUID | MountFlags::NOEXEC;
    mount::mount("tmpfs", "/dev", "tmpfs", flags, c"mode=755,size=64k")?;
    let usual_mask = rustix::process::umask(Mode::empty());
    for (name, major, minor) in
        [("null", 1, 3), ("zero", 1, 5), ("full", 1, 7), ("random", 1, 8), ("urandom", 1, 9), ("tty", 5, 0)]
    {
        let device = rustix::fs::makedev(major, minor);
        rustix::fs::mknodat(CWD, format!("/dev/{name}"), FileType::CharacterDevice, Mode::from(0o666), device)?;
    }
    rustix::process::umask(usual_mask);
    for (name, target) in [
        ("fd", "/proc/self/fd"),
        ("stdin", "/proc/self/fd/0"),
        ("stdout", "/proc/self/fd/1"),
        ("stderr", "/proc/self/fd/2"),
        ("ptmx", "pts/ptmx"),
    ] {
        symlink(target, format!("/dev/{name}"))?;
    }
    fs::create_dir("/dev/pts")?;
    mount::mount("devpts", "/dev/pts", "devpts", flags, c"newinstance,ptmxmode=0666,mode=0620")?;
    fs::create_dir("/dev/shm")?;
    Ok(mount::mount("shm", "/dev/shm", "tmpfs", flags | MountFlags::NODEV, c"mode=1777,size=64m")?)
}

fn mount_kernel_views() -> io::Result<()> {
    let flags = MountFlags::NOSUID | MountFlags::NOEXEC | MountFlags::NODEV;
    mount::mount("sysfs", "/sys", "sysfs", flags | MountFlags::RDONLY, None)?;
    mount::mount("proc", "/proc", "proc", flags, None)?;
    // Through these, root needs no capability to change the host.
    for path in ["/proc/sys", "/proc/sysrq-trigger", "/proc/irq", "/proc/bus"] {
        if mount::mount_bind(path, path).is_ok() {
            mount::mount_remount(path, flags | MountFlags::BIND | MountFlags::RDONLY, "")?;
        }
    }
    Ok(())
}

/// Leaves the process with the jail's capabilities only. `change_user` runs at the one point where it can.
pub fn drop_privileges(jail: &Jail, change_user: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    let held = thread::capabilities(None)?.permitted;
    let bounding = CapabilitySet::from_bits_retain(jail.bounding_caps) & held;
    let ambient = CapabilitySet::from_bits_retain(jail.ambient_caps) & held;
    // By number, so that those of a newer kernel go too.
    for capability in (0..u64::BITS).map(|bit| CapabilitySet::from_bits_retain(1 << bit)) {
        if !bounding.contains(capability) {
            match thread::remove_capability_from_bounding_set(capability) {
                Err(rustix::io::Errno::INVAL) => break,
                other => other?,
            }
        }
    }
    thread::set_keep_capabilities(true)?;
    change_user()?;
    thread::set_capabilities(None, CapabilitySets { effective: ambient, permitted: bounding, inheritable: ambient })?;
    for capability in ambient.iter() {
        thread::configure_capability_in_ambient_set(capability, true)?;
    }
    Ok(thread::set_no_new_privs(true)?)
}
