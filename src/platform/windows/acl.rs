//! Access control lists: making a private folder, and giving a file another's list.

#![expect(unsafe_code, reason = "each block is one call into Windows")]

use std::ffi::c_void;
use std::io;
use std::os::windows::io::AsHandle;
use std::path::Path;
use std::ptr::{null, null_mut};

use windows_sys::Win32::Foundation::LocalFree;
use windows_sys::Win32::Security::Authorization::{
    ConvertSecurityDescriptorToStringSecurityDescriptorW as to_text,
    ConvertStringSecurityDescriptorToSecurityDescriptorW as from_text, GetSecurityInfo, SDDL_REVISION_1,
    SE_FILE_OBJECT, SetSecurityInfo,
};
use windows_sys::Win32::Security::{
    ACL, DACL_SECURITY_INFORMATION as DACL, GetSecurityDescriptorControl, PROTECTED_DACL_SECURITY_INFORMATION,
    SE_DACL_PROTECTED, SECURITY_ATTRIBUTES, UNPROTECTED_DACL_SECURITY_INFORMATION,
};
use windows_sys::Win32::Storage::FileSystem::CreateDirectoryW;

use super::sys::{checked, raw, wide};

/// Nothing from the parent. All rights, passed on below, for the owner, the system and administrators.
const PRIVATE: &str = "D:P(A;OICI;FA;;;OW)(A;OICI;FA;;;SY)(A;OICI;FA;;;BA)";
/// Everyone, authenticated users, interactive users, users, domain users, guests, anonymous logons.
const BROAD_GROUPS: [&str; 7] = [";WD", ";AU", ";IU", ";BU", ";DU", ";BG", ";AN"];

/// Memory that Windows allocated for a result, or null.
struct Local(*mut c_void);

impl Drop for Local {
    fn drop(&mut self) {
        // SAFETY: it is null or came from `LocalAlloc`, and is freed only here.
        unsafe { LocalFree(self.0) };
    }
}

fn status(code: u32) -> io::Result<()> {
    if code == 0 {
        Ok(())
    } else {
        Err(io::Error::from_raw_os_error(code.cast_signed()))
    }
}

/// A security descriptor, and the list that lies in it. That is null on a disk without lists.
fn descriptor_of(file: impl AsHandle) -> io::Result<(Local, *mut ACL)> {
    let mut descriptor = Local(null_mut());
    let mut list = null_mut();

    // SAFETY: the handle is open, and the parts that are not asked for may be null.
    status(unsafe {
        GetSecurityInfo(
            raw(&file),
            SE_FILE_OBJECT,
            DACL,
            null_mut(),
            null_mut(),
            &raw mut list,
            null_mut(),
            &raw mut descriptor.0,
        )
    })?;
    Ok((descriptor, list))
}

pub(super) fn create_private_folder(path: &Path) -> io::Result<()> {
    let path = wide(path)?;
    let text = wide(PRIVATE)?;
    let mut descriptor = Local(null_mut());
    // SAFETY: the text ends with a NUL, and the size is optional.
    checked(unsafe { from_text(text.as_ptr(), SDDL_REVISION_1, &raw mut descriptor.0, null_mut()) })?;

    let attributes = SECURITY_ATTRIBUTES {
        nLength: size_of::<SECURITY_ATTRIBUTES>() as u32,
        lpSecurityDescriptor: descriptor.0,
        bInheritHandle: 0,
    };
    // SAFETY: the path ends with a NUL, and the descriptor outlives the call.
    checked(unsafe { CreateDirectoryW(path.as_ptr(), &raw const attributes) })
}

/// If `from` inherits entries from its folder, `to` inherits from its own.
pub(super) fn copy(from: impl AsHandle, to: impl AsHandle) -> io::Result<()> {
    let (descriptor, list) = descriptor_of(from)?;
    let mut control = 0;
    let mut revision = 0;
    // SAFETY: Windows made the descriptor.
    checked(unsafe { GetSecurityDescriptorControl(descriptor.0, &raw mut control, &raw mut revision) })?;
    let inheritance = match (list.is_null(), control & SE_DACL_PROTECTED) {
        (false, 1..) => PROTECTED_DACL_SECURITY_INFORMATION,
        _ => UNPROTECTED_DACL_SECURITY_INFORMATION,
    };
    // A null list would let everyone in. An empty one takes just what the folder passes on.
    let empty = ACL {
        AclRevision: 2,
        AclSize: size_of::<ACL>() as u16,
        ..Default::default()
    };
    let list = if list.is_null() { &raw const empty } else { list };
    // SAFETY: the handle is open, and the list, or the descriptor that holds it, outlives the call.
    status(unsafe {
        SetSecurityInfo(
            raw(&to),
            SE_FILE_OBJECT,
            DACL | inheritance,
            null_mut(),
            null_mut(),
            list,
            null(),
        )
    })
}

/// Whether the list allows anything to a group that holds other users as a matter of course.
pub(super) fn admits_everyone(file: impl AsHandle) -> io::Result<bool> {
    let (descriptor, list) = descriptor_of(file)?;
    let mut start = null_mut();
    let mut length = 0;
    // SAFETY: Windows made the descriptor.
    checked(unsafe { to_text(descriptor.0, SDDL_REVISION_1, DACL, &raw mut start, &raw mut length) })?;
    let _text = Local(start.cast());
    // SAFETY: Windows allocated this many characters there, and `_text` keeps them.
    let text = String::from_utf16_lossy(unsafe { std::slice::from_raw_parts(start, length as usize) });
    let mut allowed = text.split(['(', ')']).filter(|entry| entry.starts_with("A;"));
    Ok(list.is_null() || allowed.any(|entry| BROAD_GROUPS.iter().any(|group| entry.ends_with(group))))
}
