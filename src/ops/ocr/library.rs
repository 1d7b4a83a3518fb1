//! OCR by the linked library, on one thread that keeps the latest models loaded.
//!
//! The library runs unconfined and cannot be interrupted. A call that must stop returns at once, and
//! the thread finishes that page and discards the text.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::sync::mpsc::{self, RecvTimeoutError, Sender, SyncSender, TrySendError};
use std::time::Duration;

use image::GrayImage;
use tesseract::{PageSegMode, Tesseract};

use super::language;
use crate::base::control::CallControl;
use crate::base::failure::Outcome;
use crate::sandbox;

const MAX_CACHED_MODELS: usize = 4;
const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// The languages, and their folder.
type Model = (String, Option<PathBuf>);
type Task = (GrayImage, Model, Sender<Outcome<String>>);

/// It queues nothing, so pages of calls that gave up cannot pile up.
static READER: LazyLock<SyncSender<Task>> = LazyLock::new(|| {
    let (sender, tasks) = mpsc::sync_channel::<Task>(0);
    std::thread::spawn(move || {
        let mut loaded = Vec::new();
        for (page, model, reply) in tasks {
            let _ = reply.send(recognise(&page, model, &mut loaded));
        }
    });
    sender
});

pub(super) fn read(page: GrayImage, lang: &str, tessdata: Option<PathBuf>, control: &CallControl) -> Outcome<String> {
    let (reply, answer) = mpsc::channel();
    let mut task = (page, (lang.into(), tessdata), reply);
    while let Err(TrySendError::Full(returned)) = READER.try_send(task) {
        task = returned;
        control.check()?;
        std::thread::sleep(POLL_INTERVAL);
    }
    loop {
        match answer.recv_timeout(POLL_INTERVAL) {
            Ok(text) => return text,
            Err(RecvTimeoutError::Timeout) => control.check()?,
            Err(RecvTimeoutError::Disconnected) => return Err(sandbox::Tesseract::failed("its thread has ended")),
        }
    }
}

fn recognise(page: &GrayImage, model: Model, loaded: &mut Vec<(Model, Tesseract)>) -> Outcome<String> {
    let engine = match loaded.iter().position(|(known, _)| *known == model) {
        Some(at) => loaded.remove(at).1,
        None => load(&model.0, model.1.as_deref())?,
    };
    let width = page.width() as i32;
    let height = page.height() as i32;
    let mut engine = engine
        .set_frame(page.as_raw(), width, height, 1, width)
        .map_err(sandbox::Tesseract::failed)?
        .recognize()
        .map_err(sandbox::Tesseract::failed)?;
    let text = engine.get_text().map_err(sandbox::Tesseract::failed)?;
    loaded.insert(0, (model, engine));
    loaded.truncate(MAX_CACHED_MODELS);
    Ok(text)
}

fn load(lang: &str, tessdata: Option<&Path>) -> Outcome<Tesseract> {
    let folder = tessdata.map(Path::to_string_lossy);
    let start = |lang| Tesseract::new(folder.as_deref(), Some(lang)).map_err(|_| language::missing(lang, ""));
    // With one of several languages missing, Tesseract would go on without it.
    if lang.contains('+') {
        lang.split('+').try_for_each(|name| start(name).map(drop))?;
    }
    let mut engine = start(lang)?
        .set_variable("debug_file", "/dev/null")
        .map_err(sandbox::Tesseract::failed)?;
    // The program's default, but not the library's.
    engine.set_page_seg_mode(PageSegMode::PsmAuto);
    Ok(engine)
}
