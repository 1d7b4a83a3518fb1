//! The Windows calls on files and jobs that std lacks.

#![expect(unsafe_code, reason = "each block is one call into Windows")]

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::windows::ffi::{OsStrExt, OsStringExt};
use std::os::windows::io::{AsHandle, AsRawHandle, HandleOrNull, OwnedHandle};
use std::path::{Path, PathBuf};
use std::ptr::{null, null_mut};

use windows_sys::Win32::Foundation::HANDLE;
use windows_sys::Win32::Storage::FileSystem as fs;
use windows_sys::Win32::System::IO::OVERLAPPED;
use windows_sys::Win32::System::JobObjects as jobs;
use windows_sys::Win32::System::Threading::GetCurrentProcess;

pub(super) fn checked(succeeded: i32) -> io::Result<()> {
    if succeeded == 0 {
        Err(io::Error::last_os_error())
    } else {
        Ok(())
    }
}

pub(super) fn raw(handle: &impl AsHandle) -> HANDLE {
    handle.as_handle().as_raw_handle()
}

/// Ends with its only NUL.
pub(super) fn wide(text: impl AsRef<OsStr>) -> io::Result<Vec<u16>> {
    let text = text.as_ref();
    if text.as_encoded_bytes().contains(&0) {
        return Err(io::ErrorKind::InvalidFilename.into());
    }
    Ok(text.encode_wide().chain([0]).collect())
}

/// Where the file or folder is now, with its `\\?\`.
pub(super) fn final_path(handle: impl AsHandle) -> io::Result<PathBuf> {
    let mut path = vec![0; 512];
    loop {
        // SAFETY: the handle is open, and the buffer is as long as stated.
        let length = unsafe { fs::GetFinalPathNameByHandleW(raw(&handle), path.as_mut_ptr(), path.len() as u32, 0) };
        let fits = (length as usize) < path.len();
        checked((length != 0).into())?;
        path.resize(length as usize + usize::from(!fits), 0);
        if fits {
            return Ok(OsString::from_wide(&path).into());
        }
    }
}

pub(super) fn information(handle: impl AsHandle) -> io::Result<fs::BY_HANDLE_FILE_INFORMATION> {
    let mut info = fs::BY_HANDLE_FILE_INFORMATION::default();
    // SAFETY: the handle is open, and `info` is of the type that the call fills.
    checked(unsafe { fs::GetFileInformationByHandle(raw(&handle), &raw mut info) }).map(|()| info)
}

/// What the file system can do.
pub(super) fn volume_flags(handle: impl AsHandle) -> io::Result<u32> {
    let mut flags = 0;
    // SAFETY: the handle is open, and the other results are optional.
    checked(unsafe {
        fs::GetVolumeInformationByHandleW(
            raw(&handle),
            null_mut(),
            0,
            null_mut(),
            null_mut(),
            &raw mut flags,
            null_mut(),
            0,
        )
    })
    .map(|()| flags)
}

pub(super) fn reparse_tag(handle: impl AsHandle) -> io::Result<u32> {
    let mut info = fs::FILE_ATTRIBUTE_TAG_INFO::default();
    let size = size_of_val(&info) as u32;
    // SAFETY: the handle is open, and `info` is of the class and size stated.
    checked(unsafe {
        fs::GetFileInformationByHandleEx(raw(&handle), fs::FileAttributeTagInfo, (&raw mut info).cast(), size)
    })
    .map(|()| info.ReparseTag)
}

/// Without the flags to replace or to copy, this fails on a taken name and between disks.
pub(super) fn rename_no_clobber(old: &Path, new: &Path) -> io::Result<()> {
    let old = wide(old)?;
    let new = wide(new)?;
    // SAFETY: both paths end with a NUL.
    checked(unsafe { fs::MoveFileExW(old.as_ptr(), new.as_ptr(), fs::MOVEFILE_WRITE_THROUGH) })
}

/// Locks one byte that no file is long enough to have.
pub(super) fn try_lock_past_the_end(file: impl AsHandle) -> io::Result<()> {
    let flags = fs::LOCKFILE_EXCLUSIVE_LOCK | fs::LOCKFILE_FAIL_IMMEDIATELY;
    let mut place = OVERLAPPED::default();
    place.Anonymous.Anonymous.OffsetHigh = 1 << 30;
    // SAFETY: the handle is open and synchronous, so the call is done with `place` when it returns.
    checked(unsafe { fs::LockFileEx(raw(&file), flags, 0, 1, 0, &raw mut place) })
}

pub(super) fn allocate(file: impl AsHandle, bytes: u64) -> io::Result<()> {
    let info = fs::FILE_ALLOCATION_INFO {
        AllocationSize: bytes.cast_signed(),
    };
    // SAFETY: the handle is open, and `info` is of the class and size stated.
    checked(unsafe {
        fs::SetFileInformationByHandle(
            raw(&file),
            fs::FileAllocationInfo,
            (&raw const info).cast(),
            size_of_val(&info) as u32,
        )
    })
}

pub(super) fn set_attributes(file: impl AsHandle, attributes: u32) -> io::Result<()> {
    // A time of zero is left as it is.
    let info = fs::FILE_BASIC_INFO {
        FileAttributes: attributes,
        ..Default::default()
    };
    // SAFETY: the handle is open, and `info` is of the class and size stated.
    checked(unsafe {
        fs::SetFileInformationByHandle(
            raw(&file),
            fs::FileBasicInfo,
            (&raw const info).cast(),
            size_of_val(&info) as u32,
        )
    })
}

pub(super) fn free_bytes(folder: &Path) -> io::Result<u64> {
    // A share's path must end with a separator.
    let folder = wide(folder.join(""))?;
    let mut free = 0;
    // SAFETY: the path ends with a NUL, and the other two results are optional.
    checked(unsafe { fs::GetDiskFreeSpaceExW(folder.as_ptr(), &raw mut free, null_mut(), null_mut()) }).map(|()| free)
}

/// Processes, and all that they start. They end when this is dropped, or when its holder dies.
pub(crate) struct Job(OwnedHandle);

impl Job {
    pub(crate) fn new() -> io::Result<Self> {
        // SAFETY: both arguments are optional, and the result is null or a handle that is ours alone.
        let handle = unsafe { HandleOrNull::from_raw_handle(jobs::CreateJobObjectW(null(), null())) };
        let job = Self(handle.try_into().map_err(|_| io::Error::last_os_error())?);
        job.set(Default::default()).map(|()| job)
    }

    /// Past these, starting a process or taking memory fails.
    pub(crate) fn limit(&self, processes: u64, bytes: u64) -> io::Result<()> {
        let mut limits = jobs::JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
        limits.BasicLimitInformation.LimitFlags =
            jobs::JOB_OBJECT_LIMIT_ACTIVE_PROCESS | jobs::JOB_OBJECT_LIMIT_JOB_MEMORY;
        limits.BasicLimitInformation.ActiveProcessLimit = processes.try_into().unwrap_or(u32::MAX);
        limits.JobMemoryLimit = bytes.try_into().unwrap_or(usize::MAX);
        self.set(limits)
    }

    fn set(&self, mut limits: jobs::JOBOBJECT_EXTENDED_LIMIT_INFORMATION) -> io::Result<()> {
        limits.BasicLimitInformation.LimitFlags |= jobs::JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE;

        // SAFETY: the handle is open, and `limits` is of the class and size stated.
        checked(unsafe {
            jobs::SetInformationJobObject(
                raw(&self.0),
                jobs::JobObjectExtendedLimitInformation,
                (&raw const limits).cast(),
                size_of_val(&limits) as u32,
            )
        })
    }

    pub(crate) fn add(&self, process: impl AsHandle) -> io::Result<()> {
        // SAFETY: both handles are open.
        checked(unsafe { jobs::AssignProcessToJobObject(raw(&self.0), raw(&process)) })
    }

    /// Adds this process.
    pub(super) fn enter(&self) -> io::Result<()> {
        // SAFETY: the job's handle is open, and the other is always valid.
        checked(unsafe { jobs::AssignProcessToJobObject(raw(&self.0), GetCurrentProcess()) })
    }
}
