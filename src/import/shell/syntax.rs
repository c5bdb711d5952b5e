//! The part of sh and bash that launch scripts use.

use std::cell::OnceCell;
use std::rc::Rc;

use crate::import::{InputPlace, Word};

/// A word before it is expanded.
pub type Template = Vec<WordPart>;

#[derive(Debug)]
pub enum WordPart {
    Bare(Word),
    Quoted(Word),
    DoubleQuoted(Template),
    Parameter(Box<Parameter>),
    /// `$(...)`, with its text.
    Output(Box<Statement>, Word),
    Arithmetic(Template),
}

#[derive(Debug, Default)]
pub struct Parameter {
    pub name: String,
    /// `#` for its length, or `!` for its keys or for the variable that it names.
    pub prefix: Option<char>,
    pub index: Option<Template>,
    /// Such as `:-` or `##`; empty for none.
    pub operator: &'static str,
    pub operands: Vec<Template>,
    pub written: Word,
}

#[derive(Debug)]
pub struct Assignment {
    pub name: String,
    pub index: Option<Template>,
    /// It was written `+=`.
    pub appends: bool,
    pub value: Assigned,
    pub place: InputPlace,
}

#[derive(Debug)]
pub enum Assigned {
    Text(Template),
    /// Each item with its key, if it has one.
    Array(Vec<(Option<Template>, Template)>),
}

#[derive(Debug)]
pub enum Redirection {
    Read(Template),
    Write(Template),
    /// A here-document's text comes after the end of its command's line.
    Text(Rc<OnceCell<Template>>),
}

#[derive(Debug, Default)]
pub struct Simple {
    /// Those before the command, or those after `export` and its like.
    pub assignments: Vec<Assignment>,
    pub words: Vec<Template>,
    pub redirections: Vec<Redirection>,
    pub place: InputPlace,
}

#[derive(Debug)]
pub enum Statement {
    Simple(Simple),
    List(Vec<Statement>),
    /// Each later command runs if the status so far is as given: true after `&&`, false after `||`.
    Chain(Box<Statement>, Vec<(bool, Statement)>, InputPlace),
    Pipeline(Vec<Statement>),
    Not(Box<Statement>),
    Subshell(Box<Statement>),
    /// Each condition with its body. An `else` has the empty list, which is true.
    If(Vec<(Statement, Statement)>, InputPlace),
    Case(Template, Vec<(Vec<Template>, Statement)>, InputPlace),
    For(String, Vec<Template>, Box<Statement>),
    While(Box<Statement>, Box<Statement>, InputPlace),
    /// A loop whose input comes from a file.
    Reading(Box<Statement>, Template),
    Function(String, Rc<Statement>),
    /// `[[ ... ]]`.
    Test(Vec<Template>),
    Arithmetic(Template),
}

/// The commands whose arguments are assignments.
pub const DECLARATIONS: [&str; 5] = ["export", "declare", "typeset", "local", "readonly"];
