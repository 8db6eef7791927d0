fn main() -> std::process::ExitCode {
    schedtrace::cli::run()
}
