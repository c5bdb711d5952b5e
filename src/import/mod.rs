//! Other people's files into profiles. Nothing here executes its input.
