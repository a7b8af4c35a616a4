//! The operations that take a path: opening, inspecting, making, moving and removing.

use std::fs::{File, Metadata};
use std::path::{Component, Path};
use std::sync::Arc;

use wasmtime_wasi::filesystem::{Descriptor, WasiFilesystemView as _};
use wasmtime_wasi::p2::FsResult;
use wasmtime_wasi::p2::bindings::filesystem::types::{
    DescriptorFlags, DescriptorStat, DescriptorType, ErrorCode, HostDescriptor as _,
    MetadataHashValue, NewTimestamp, OpenFlags, PathFlags,
};

use super::symlinks::{GrantedFolder, LastLink};
use super::{Effect, Fd, Reply, attributes, borrow};
use crate::backend::Denial;
use crate::backend::wasm::Guest;
use crate::base::text::excerpt;

/// What a new file, folder or link costs of the `writes` limit, so that empty ones cannot fill a disk.
const ENTRY_COST: u64 = 4 << 10;

/// What a guest's path leads to.
struct Located {
    /// The path to give wasmtime. It differs from the guest's only if that passes an absolute link.
    path: String,
    stat: FsResult<DescriptorStat>,
}

impl Located {
    fn kind(&self) -> Option<DescriptorType> {
        self.stat.as_ref().ok().map(|stat| stat.type_)
    }

    /// Opening a FIFO would hold a thread past any deadline, and a device is no file of the folder's.
    fn is_special(&self) -> bool {
        use DescriptorType::{Directory, RegularFile, SymbolicLink};
        !matches!(
            self.kind(),
            None | Some(RegularFile | Directory | SymbolicLink)
        )
    }
}

impl Guest {
    pub(in crate::backend) async fn open(
        &mut self,
        folder: Fd,
        follow: PathFlags,
        path: String,
        how: OpenFlags,
        flags: DescriptorFlags,
    ) -> Reply<Fd> {
        let located = self.locate(&folder, follow, &path).await;
        if located.is_special() {
            return self.refuse(Denial::SpecialFile(excerpt(&path)));
        }
        if located.kind().is_none() && how.contains(OpenFlags::CREATE) {
            self.invocation.count_writes(ENTRY_COST)?;
        }
        let changes = how.intersects(OpenFlags::CREATE | OpenFlags::TRUNCATE)
            || flags.contains(DescriptorFlags::WRITE);
        let effect = if changes {
            Effect::Changes
        } else {
            Effect::Reads
        };
        let result = self
            .filesystem()
            .open_at(borrow(&folder), follow, located.path, how, flags)
            .await;
        self.reply(result, &[&folder], &path, effect)
    }

    pub(in crate::backend) async fn stat(
        &mut self,
        folder: Fd,
        follow: PathFlags,
        path: String,
    ) -> Reply<DescriptorStat> {
        let located = self.locate(&folder, follow, &path).await;
        self.reply(located.stat, &[&folder], &path, Effect::Reads)
    }

    /// wasmtime may open the file to set its times, so special files are refused here too.
    pub(in crate::backend) async fn set_times(
        &mut self,
        folder: Fd,
        follow: PathFlags,
        path: String,
        accessed: NewTimestamp,
        modified: NewTimestamp,
    ) -> Reply<()> {
        let located = self.locate(&folder, follow, &path).await;
        if located.is_special() {
            return self.refuse(Denial::SpecialFile(excerpt(&path)));
        }
        let result = self
            .filesystem()
            .set_times_at(borrow(&folder), follow, located.path, accessed, modified)
            .await;
        self.reply(result, &[&folder], &path, Effect::Changes)
    }

    pub(in crate::backend) async fn metadata_hash(
        &mut self,
        folder: Fd,
        follow: PathFlags,
        path: String,
    ) -> Reply<MetadataHashValue> {
        // A listing asks this of every entry, so the path is located only after a refusal.
        let mut result = self
            .filesystem()
            .metadata_hash_at(borrow(&folder), follow, path.clone())
            .await;
        if is_denied(&result) {
            let located = self.locate(&folder, follow, &path).await;
            result = self
                .filesystem()
                .metadata_hash_at(borrow(&folder), follow, located.path)
                .await;
        }
        self.reply(result, &[&folder], &path, Effect::Reads)
    }

    /// A guest reads an absolute link that stays inside as the relative link that it amounts to.
    pub(in crate::backend) async fn read_link(
        &mut self,
        folder: Fd,
        path: String,
    ) -> Reply<String> {
        let result = self
            .filesystem()
            .readlink_at(borrow(&folder), path.clone())
            .await;
        if is_denied(&result)
            && let Some(target) = self
                .in_granted_folder(&folder, move |granted| granted.relative_target(&path))
                .await
        {
            return Ok(Ok(target));
        }
        match result {
            Ok(target) => Ok(Ok(target)),
            Err(error) => Ok(Err(error.downcast()?)),
        }
    }

    pub(in crate::backend) async fn create_directory(
        &mut self,
        folder: Fd,
        path: String,
    ) -> Reply<()> {
        self.invocation.count_writes(ENTRY_COST)?;
        let located = self.locate(&folder, PathFlags::empty(), &path).await;
        let result = self
            .filesystem()
            .create_directory_at(borrow(&folder), located.path)
            .await;
        self.reply(result, &[&folder], &path, Effect::Changes)
    }

    /// A file that is renamed over another takes that one's owner and permissions.
    pub(in crate::backend) async fn rename(
        &mut self,
        from: Fd,
        old_path: String,
        to: Fd,
        new_path: String,
    ) -> Reply<()> {
        let old = self.locate(&from, PathFlags::empty(), &old_path).await;
        let new = self.locate(&to, PathFlags::empty(), &new_path).await;
        let replaced = self.regular_metadata(&to, &new).await;
        // Another name of the moved file may lie outside the folder, and would change with it.
        let has_one_name = old.stat.as_ref().is_ok_and(|stat| stat.link_count == 1);
        let moved = if replaced.is_some() && has_one_name {
            self.open_regular(&from, &old).await
        } else {
            None
        };
        let result = self
            .filesystem()
            .rename_at(borrow(&from), old.path, borrow(&to), new.path)
            .await;
        if result.is_ok()
            && let Some((replaced, moved)) = replaced.zip(moved)
        {
            attributes::carry_over(&replaced, &moved);
        }
        let shown = format!("{old_path} -> {new_path}");
        self.reply(result, &[&from, &to], &shown, Effect::Changes)
    }

    /// A guest follows no link out of its folder, but other programs do, and so does a host that was
    /// granted a folder inside this one. Only a link that leads downwards stays inside wherever it is moved.
    pub(in crate::backend) async fn symlink(
        &mut self,
        folder: Fd,
        target: String,
        path: String,
    ) -> Reply<()> {
        let shown = format!("{path} -> {target}");
        let mut steps = Path::new(&target).components();
        if !steps.all(|step| matches!(step, Component::Normal(_) | Component::CurDir)) {
            return self.refuse(Denial::OutwardLink(excerpt(&shown)));
        }
        self.invocation.count_writes(ENTRY_COST)?;
        let located = self.locate(&folder, PathFlags::empty(), &path).await;
        let result = self
            .filesystem()
            .symlink_at(borrow(&folder), target, located.path)
            .await;
        self.reply(result, &[&folder], &shown, Effect::Changes)
    }

    pub(in crate::backend) async fn link(
        &mut self,
        from: Fd,
        follow: PathFlags,
        old_path: String,
        to: Fd,
        new_path: String,
    ) -> Reply<()> {
        self.invocation.count_writes(ENTRY_COST)?;
        let old = self.locate(&from, follow, &old_path).await;
        let new = self.locate(&to, PathFlags::empty(), &new_path).await;
        let result = self
            .filesystem()
            .link_at(borrow(&from), follow, old.path, borrow(&to), new.path)
            .await;
        let shown = format!("{new_path} -> {old_path}");
        self.reply(result, &[&from, &to], &shown, Effect::Changes)
    }

    pub(in crate::backend) async fn unlink(&mut self, folder: Fd, path: String) -> Reply<()> {
        let located = self.locate(&folder, PathFlags::empty(), &path).await;
        let result = self
            .filesystem()
            .unlink_file_at(borrow(&folder), located.path)
            .await;
        self.reply(result, &[&folder], &path, Effect::Changes)
    }

    pub(in crate::backend) async fn remove_directory(
        &mut self,
        folder: Fd,
        path: String,
    ) -> Reply<()> {
        let located = self.locate(&folder, PathFlags::empty(), &path).await;
        let result = self
            .filesystem()
            .remove_directory_at(borrow(&folder), located.path)
            .await;
        self.reply(result, &[&folder], &path, Effect::Changes)
    }

    /// Finds what `path` leads to. If wasmtime refuses it, that may be only for an absolute link.
    async fn locate(&mut self, folder: &Fd, follow: PathFlags, path: &str) -> Located {
        let as_given = self.stat_at(folder, follow, path.to_owned()).await;
        if !is_denied(&as_given.stat) {
            return as_given;
        }
        let last = if follow.contains(PathFlags::SYMLINK_FOLLOW) {
            LastLink::Follow
        } else {
            LastLink::Keep
        };
        let path = path.to_owned();
        match self
            .in_granted_folder(folder, move |granted| granted.without_links(&path, last))
            .await
        {
            Some(direct) => self.stat_at(folder, follow, direct).await,
            None => as_given,
        }
    }

    async fn stat_at(&mut self, folder: &Fd, follow: PathFlags, path: String) -> Located {
        let stat = self
            .filesystem()
            .stat_at(borrow(folder), follow, path.clone())
            .await;
        Located { path, stat }
    }

    /// Runs `resolve` on a thread that may block, if `folder` is one of the granted folders.
    async fn in_granted_folder(
        &mut self,
        folder: &Fd,
        resolve: impl FnOnce(GrantedFolder) -> Option<String> + Send + 'static,
    ) -> Option<String> {
        let Descriptor::Dir(folder) = self.table.get(folder).ok()? else {
            return None;
        };
        let handle = folder.dir.clone();
        let rights = self.invocation.context.rights.clone();
        let task = move || resolve(GrantedFolder::identify(handle, &rights.folders)?);
        tokio::task::spawn_blocking(task).await.ok()?
    }

    /// The host's own metadata of a regular file, which says more than WASI's.
    async fn regular_metadata(&mut self, folder: &Fd, file: &Located) -> Option<Metadata> {
        self.open_regular(folder, file).await?.metadata().ok()
    }

    /// Opens `file` for the host's own use, if it is a regular file.
    async fn open_regular(&mut self, folder: &Fd, file: &Located) -> Option<Arc<File>> {
        if file.kind() != Some(DescriptorType::RegularFile) {
            return None;
        }
        let path = file.path.clone();
        let opened = self
            .filesystem()
            .open_at(
                borrow(folder),
                PathFlags::empty(),
                path,
                OpenFlags::empty(),
                DescriptorFlags::READ,
            )
            .await;
        match self.table.delete(opened.ok()?).ok()? {
            Descriptor::File(file) => Some(file.file),
            Descriptor::Dir(_) => None,
        }
    }
}

fn is_denied<T>(result: &FsResult<T>) -> bool {
    let code = result.as_ref().err().and_then(|error| error.downcast_ref());
    code == Some(&ErrorCode::NotPermitted)
}
