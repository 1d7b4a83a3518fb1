//! Serves a folder of Markdown notes on stdio, as two tools and as resources.
//!
//!     cargo run --example notes -- FOLDER

#[tokio::main]
async fn main() -> Result<(), fsgate::Error> {
    let folder = std::env::args_os().nth(1).unwrap_or(".".into());
    let notes = fsgate::Gateway::builder().tools("markdown").root(folder);
    let gateway = notes
        .name("notes")
        .description("The team's notes. List them before you read one.")
        .build()?;
    gateway.serve_stdio().await
}
