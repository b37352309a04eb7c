//! Reads one of the kernel's requests and makes its reply.

use std::ffi::CStr;
use std::io;

use nix::errno::Errno;

use super::reply::{Answer, Attributes, FOREVER, Fields, Listing};

/// The kernel wants at least 8 KiB to read into.
pub const REQUEST_ROOM: usize = 8192 + 256;

const VERSION: [u32; 2] = [7, 33];
/// `FUSE_ASYNC_READ`, `FUSE_DO_READDIRPLUS`, `FUSE_PARALLEL_DIROPS` and `FUSE_CACHE_SYMLINKS`.
const FEATURES: u32 = 1 | 1 << 13 | 1 << 18 | 1 << 23;
/// `FOPEN_KEEP_CACHE` and `FOPEN_NOFLUSH`: an inode's bytes never change, and closing it waits for nobody.
const OPEN_FLAGS: u32 = 1 << 1 | 1 << 5;
/// The sizes of `fuse_in_header` and `fuse_out_header`.
const IN_HEADER: usize = 40;
const OUT_HEADER: usize = 16;

const LOOKUP: u32 = 1;
const FORGET: u32 = 2;
const GETATTR: u32 = 3;
const READLINK: u32 = 5;
const OPEN: u32 = 14;
const READ: u32 = 15;
const STATFS: u32 = 17;
const RELEASE: u32 = 18;
const INIT: u32 = 26;
const OPENDIR: u32 = 27;
const RELEASEDIR: u32 = 29;
const ACCESS: u32 = 34;
const INTERRUPT: u32 = 36;
const DESTROY: u32 = 38;
const IOCTL: u32 = 39;
const BATCH_FORGET: u32 = 42;
const READDIRPLUS: u32 = 44;

/// Who is asking.
pub struct Context {
    /// The thread's id, in the PID namespace of whoever mounted.
    pub pid: u32,
    attempt: Attempt,
}

/// How a request is being answered.
#[derive(Clone, Copy, PartialEq)]
pub enum Attempt {
    /// By a thread that cannot afford to wait on the asking process.
    WithoutWaiting,
    Usual,
    /// It has been postponed for long enough.
    Last,
}

impl Context {
    /// Comes before a look into the asking process. Its error makes the reply [`Reply::Later`].
    pub fn may_wait(&self) -> io::Result<()> {
        if self.attempt == Attempt::WithoutWaiting { Err(io::Error::other(Later)) } else { Ok(()) }
    }

    /// Its error makes the reply [`Reply::Later`], at any attempt but the last.
    pub fn postpone(&self) -> io::Result<()> {
        if self.attempt == Attempt::Last { Ok(()) } else { Err(io::Error::other(Later)) }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the request takes another attempt")]
struct Later;

/// A header and a body, to be sent in one write.
pub type Packet = [Vec<u8>; 2];

pub enum Reply {
    Bytes(Packet),
    /// The request takes none.
    None,
    /// It takes another attempt, by a thread that may wait on the asking process.
    Later,
}

/// A file system whose inodes last for ever, and whose open files have no state.
pub trait FileSystem {
    fn lookup(&self, context: &Context, parent: u64, name: &CStr) -> io::Result<Answer>;
    fn getattr(&self, inode: u64) -> io::Result<Attributes>;
    fn readlink(&self, inode: u64) -> io::Result<Vec<u8>>;
    fn open(&self, context: &Context, inode: u64) -> io::Result<()>;
    fn read(&self, inode: u64, offset: u64, most: usize) -> io::Result<Vec<u8>>;
    fn opendir(&self, context: &Context, inode: u64) -> io::Result<()>;
    fn access(&self, context: &Context, inode: u64, mask: u32) -> io::Result<()>;
    fn readdirplus(
        &self,
        context: &Context,
        inode: u64,
        offset: u64,
        listing: &mut Listing,
    ) -> io::Result<()>;
}

pub fn respond(files: &impl FileSystem, request: &[u8], attempt: Attempt) -> io::Result<Reply> {
    let (header, body) = request.split_at_checked(IN_HEADER).ok_or(Errno::EPROTO)?;
    let (opcode, inode) = (u32_at(header, 4)?, u64_at(header, 16)?);
    if matches!(opcode, FORGET | BATCH_FORGET | INTERRUPT) {
        return Ok(Reply::None);
    }
    match perform(files, &Context { pid: asker(request)?, attempt }, opcode, inode, body) {
        Ok(fields) => reply(request, 0, fields.0).map(Reply::Bytes),
        Err(error) if error.get_ref().is_some_and(|it| it.is::<Later>()) => Ok(Reply::Later),
        Err(error) => failure(request, &error).map(Reply::Bytes),
    }
}

/// The reply that fails `request`.
pub fn failure(request: &[u8], error: &io::Error) -> io::Result<Packet> {
    reply(request, error.raw_os_error().unwrap_or(libc::EIO), Vec::new())
}

/// The [`Context::pid`] of `request`.
pub fn asker(request: &[u8]) -> Result<u32, Errno> {
    u32_at(request, 32)
}

pub fn opens_a_file(request: &[u8]) -> bool {
    u32_at(request, 4) == Ok(OPEN)
}

fn reply(request: &[u8], errno: i32, body: Vec<u8>) -> io::Result<Packet> {
    let header = Fields::default().u32s(&[(OUT_HEADER + body.len()) as u32, -errno as u32]);
    Ok([header.u64s(&[u64_at(request, 8)?]).0, body])
}

fn perform(
    files: &impl FileSystem,
    context: &Context,
    opcode: u32,
    inode: u64,
    body: &[u8],
) -> io::Result<Fields> {
    let reply = Fields::default();
    match opcode {
        INIT => init(body),
        LOOKUP => {
            let name = CStr::from_bytes_until_nul(body).map_err(|_| Errno::EINVAL)?;
            Ok(reply.answer(files.lookup(context, inode, name)?))
        }
        GETATTR => {
            Ok(reply.u64s(&[FOREVER.as_secs()]).u32s(&[0; 2]).attributes(files.getattr(inode)?))
        }
        READLINK => files.readlink(inode).map(Fields),
        // `fuse_open_out`, with no handle.
        OPEN => files.open(context, inode).map(|()| reply.u64s(&[0]).u32s(&[OPEN_FLAGS, 0])),
        READ => files.read(inode, u64_at(body, 8)?, u32_at(body, 16)? as usize).map(Fields),
        OPENDIR => files.opendir(context, inode).map(|()| reply.u64s(&[0; 2])),
        ACCESS => files.access(context, inode, u32_at(body, 0)?).map(|()| reply),
        READDIRPLUS => {
            let mut listing = Listing { fields: reply, room: u32_at(body, 16)? as usize };
            files.readdirplus(context, inode, u64_at(body, 8)?, &mut listing)?;
            Ok(listing.fields)
        }
        STATFS => {
            let (block_size, longest_name) = (512, 255);
            Ok(reply.u64s(&[0; 5]).u32s(&[block_size, longest_name]).u32s(&[0; 8]))
        }
        RELEASE | RELEASEDIR | DESTROY => Ok(reply),
        IOCTL => Err(Errno::ENOTTY.into()),
        _ => Err(Errno::ENOSYS.into()),
    }
}

/// Answers `fuse_init_in` with `fuse_init_out`. The kernel takes the lower of the two minor versions.
fn init(body: &[u8]) -> io::Result<Fields> {
    let (major, readahead, offered) = (u32_at(body, 0)?, u32_at(body, 8)?, u32_at(body, 12)?);
    if major != VERSION[0] {
        return Err(Errno::EPROTO.into());
    }
    let (background, congestion, largest_write, nanoseconds) =
        (u16::MAX, u16::MAX / 4 * 3, 4096, 1);
    let reply = Fields::default().u32s(&VERSION).u32s(&[readahead, offered & FEATURES]);
    Ok(reply.u16s(&[background, congestion]).u32s(&[largest_write, nanoseconds]).u32s(&[0; 9]))
}

fn u32_at(bytes: &[u8], offset: usize) -> Result<u32, Errno> {
    field(bytes, offset).map(u32::from_ne_bytes)
}

fn u64_at(bytes: &[u8], offset: usize) -> Result<u64, Errno> {
    field(bytes, offset).map(u64::from_ne_bytes)
}

fn field<const N: usize>(bytes: &[u8], offset: usize) -> Result<[u8; N], Errno> {
    bytes.get(offset..).and_then(<[u8]>::first_chunk).copied().ok_or(Errno::EPROTO)
}
