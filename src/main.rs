fn main() -> std::process::ExitCode {
    llama_fleet::cli::main()
}
