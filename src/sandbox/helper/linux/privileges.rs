//! Takes away a command's capabilities, and the system calls that reach past its sandbox.

use std::collections::BTreeMap;

use rustix::process::{Resource, Rlimit};
use rustix::thread::{CapabilitySet, CapabilitySets};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

use super::sys::has_scoped_landlock;
use crate::platform;
use crate::sandbox::helper::error::{Context, SetupResult};
use crate::sandbox::plan::{Confinement, Plan};

/// The host's keyrings and log, and large parts of the kernel that no build needs. io_uring would
/// also get round the rules on sockets.
const DENIED: [i64; 8] = [
    libc::SYS_add_key,
    libc::SYS_keyctl,
    libc::SYS_request_key,
    libc::SYS_syslog,
    libc::SYS_bpf,
    libc::SYS_perf_event_open,
    libc::SYS_userfaultfd,
    libc::SYS_io_uring_setup,
];

/// The calls that change extended attributes. The last two are `setxattrat` and `removexattrat`, which have one number on
/// every architecture.
const XATTR_CHANGES: [i64; 8] = [
    libc::SYS_setxattr,
    libc::SYS_lsetxattr,
    libc::SYS_fsetxattr,
    libc::SYS_removexattr,
    libc::SYS_lremovexattr,
    libc::SYS_fremovexattr,
    463,
    466,
];

/// The calls that change an owner, and which argument is the user. The next is the group.
const OWNER_CHANGES: &[(i64, u8)] = &[
    (libc::SYS_fchown, 1),
    (libc::SYS_fchownat, 2),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_chown, 1),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_lchown, 1),
];

const FCHMODAT2: i64 = 452;

/// What namespaces would have kept apart, or a transaction would have checked. A hard link would
/// give a masked file a second name.
const DENIED_WITHOUT_NAMESPACES: &[i64] = &[
    libc::SYS_linkat,
    libc::SYS_shmget,
    libc::SYS_shmat,
    libc::SYS_shmctl,
    libc::SYS_msgget,
    libc::SYS_msgsnd,
    libc::SYS_msgrcv,
    libc::SYS_msgctl,
    libc::SYS_semget,
    libc::SYS_semop,
    libc::SYS_semtimedop,
    libc::SYS_semctl,
    libc::SYS_mq_open,
    libc::SYS_mq_unlink,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_link,
];

/// The calls that take a mode, and which argument that is.
const WITH_MODE: &[(i64, u8)] = &[
    (libc::SYS_fchmod, 1),
    (libc::SYS_fchmodat, 2),
    (FCHMODAT2, 2),
    (libc::SYS_openat, 3),
    (libc::SYS_mknodat, 2),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_chmod, 1),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_open, 2),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_creat, 1),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_mknod, 1),
];

/// Sets the hard limit too, so that the command cannot raise it.
pub(super) fn set_limit(resource: Resource, limit: u64) -> rustix::io::Result<()> {
    rustix::process::setrlimit(
        resource,
        Rlimit {
            current: Some(limit),
            maximum: Some(limit),
        },
    )
}

pub(super) fn drop_privileges(plan: &Plan) -> SetupResult {
    let has_namespaces = matches!(plan.confinement, Confinement::Overlay(_));
    if has_namespaces {
        // Counted within the namespace. It stops a fork bomb between two of the helper's checks, though not root's.
        let allowed = rustix::process::getrlimit(Resource::Nproc).maximum.unwrap_or(u64::MAX);
        set_limit(Resource::Nproc, allowed.min(2 * plan.max_processes)).context("limit processes")?;
    }
    // Root goes on being able to work on any user's files, as far as it can see them. With no new
    // privileges, no program that it runs gets the rest back.

    let kept = if has_namespaces && platform::is_root() {
        CapabilitySet::CHOWN | CapabilitySet::DAC_OVERRIDE | CapabilitySet::FOWNER
    } else {
        CapabilitySet::empty()
    };
    rustix::thread::set_no_new_privs(true).context("give up privileges")?;
    let sets = CapabilitySets {
        effective: kept,
        permitted: kept,
        inheritable: CapabilitySet::empty(),
    };
    rustix::thread::set_capabilities(None, sets).context("give up capabilities")?;
    let mut filters = vec![compile(has_namespaces, plan.network)];
    if !has_namespaces {
        // The calls stay denied. These only choose the error, since the latest filter's counts.
        filters.extend([without_xattrs(), keeping_owners()]);
    }
    for filter in filters {
        let program = filter.context("compile the seccomp filter")?;
        seccompiler::apply_filter(&program).context("apply the seccomp filter")?;
    }
    Ok(())
}

/// `cp -p` and `install` set a mode as an ACL. They go on to `chmod` only if the disk seems to have no ACLs.
fn without_xattrs() -> Result<BpfProgram, BackendError> {
    answering(XATTR_CHANGES.map(|call| (call, Vec::new())).into(), libc::EOPNOTSUPP)
}

/// As root, `cp -a` and `tar` give their files the owner that these already have. Such a call succeeds and does nothing.
fn keeping_owners() -> Result<BpfProgram, BackendError> {
    const UNCHANGED: u32 = u32::MAX;
    let is = |argument, id: u32| SeccompCondition::new(argument, SeccompCmpArgLen::Dword, SeccompCmpOp::Eq, id.into());
    let mut calls = BTreeMap::<i64, Vec<SeccompRule>>::new();
    for &(call, argument) in OWNER_CHANGES {
        for user in [rustix::process::geteuid().as_raw(), UNCHANGED] {
            for group in [rustix::process::getegid().as_raw(), UNCHANGED] {
                let rule = SeccompRule::new(vec![is(argument, user)?, is(argument + 1, group)?])?;
                calls.entry(call).or_default().push(rule);
            }
        }
    }
    answering(calls, 0)
}

/// A filter by which these `calls` are not made, and return `errno`.
fn answering(calls: BTreeMap<i64, Vec<SeccompRule>>, errno: i32) -> Result<BpfProgram, BackendError> {
    let answer = SeccompAction::Errno(errno as u32);
    SeccompFilter::new(calls, SeccompAction::Allow, answer, std::env::consts::ARCH.try_into()?)?.try_into()
}

fn compile(has_namespaces: bool, network: bool) -> Result<BpfProgram, BackendError> {
    let condition =
        |argument, how, value: i32| SeccompCondition::new(argument, SeccompCmpArgLen::Dword, how, value as u64);
    let mut denied: BTreeMap<i64, Vec<SeccompRule>> = DENIED.into_iter().map(|call| (call, Vec::new())).collect();

    // Other families, such as VSOCK, know no namespaces.
    let has_unix = has_namespaces && (!network || has_scoped_landlock());
    let families = [
        (libc::AF_UNIX, has_unix),
        (libc::AF_INET, has_namespaces || network),
        (libc::AF_INET6, has_namespaces || network),
        (libc::AF_NETLINK, has_namespaces || network),
    ];
    let others: Vec<_> = families
        .iter()
        .filter(|(_, allowed)| *allowed)
        .map(|(family, _)| condition(0, SeccompCmpOp::Ne, *family))
        .collect::<Result<_, _>>()?;
    // Of netlink, programs need only the list of interfaces.
    let netlink = vec![
        condition(0, SeccompCmpOp::Eq, libc::AF_NETLINK)?,
        condition(2, SeccompCmpOp::Ne, libc::NETLINK_ROUTE)?,
    ];
    let rules = if others.is_empty() {
        Vec::new()
    } else {
        vec![SeccompRule::new(others)?, SeccompRule::new(netlink)?]
    };
    denied.insert(libc::SYS_socket, rules);
    if !has_unix {
        // One end of a datagram pair can still be pointed at any socket. For these, raw means the same.
        let of_type = |kind| SeccompRule::new(vec![condition(1, SeccompCmpOp::MaskedEq(0xf), kind)?]);
        denied.insert(
            libc::SYS_socketpair,
            vec![of_type(libc::SOCK_DGRAM)?, of_type(libc::SOCK_RAW)?],
        );
    }
    if !has_namespaces {
        denied.extend(
            DENIED_WITHOUT_NAMESPACES
                .iter()
                .chain(&XATTR_CHANGES)
                .chain(OWNER_CHANGES.iter().map(|(call, _)| call))
                .map(|call| (*call, Vec::new())),
        );
        for &(call, argument) in WITH_MODE {
            let has = |bit: u32| {
                SeccompRule::new(vec![condition(
                    argument,
                    SeccompCmpOp::MaskedEq(bit.into()),
                    bit as i32,
                )?])
            };
            denied.insert(call, vec![has(libc::S_ISUID)?, has(libc::S_ISGID)?]);
        }
        // Another process's limits, such as the gateway's own on file size.
        denied.insert(
            libc::SYS_prlimit64,
            vec![SeccompRule::new(vec![condition(0, SeccompCmpOp::Ne, 0)?])?],
        );
        // Its mode lies behind a pointer, where no filter can look.
        denied.insert(libc::SYS_openat2, Vec::new());
    }
    // The x32 ABI has the same architecture, and these calls under other numbers.
    if cfg!(target_arch = "x86_64") {
        denied.extend(denied.clone().into_keys().map(|call| (call | 0x4000_0000, Vec::new())));
    }
    answering(denied, libc::EPERM)
}
