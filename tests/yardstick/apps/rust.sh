# slow
# packages: cargo gcc libc6-dev
# Builds and tests a crate that has a build script and threads.
USER=root cargo new --vcs none sum
cd sum
echo 'fn main() { println!("cargo:rustc-env=THREADS=8"); }' >build.rs
cat >src/main.rs <<'END'
fn sum() -> u32 {
    let count: u32 = env!("THREADS").parse().unwrap();
    let threads: Vec<_> = (1..=count).map(|n| std::thread::spawn(move || n)).collect();
    threads.into_iter().map(|t| t.join().unwrap()).sum()
}

fn main() { println!("{}", sum()); }

#[test]
fn adds() { assert_eq!(sum(), 36); }
END
cargo test --offline
[ "$(cargo run --offline --release)" = 36 ]
