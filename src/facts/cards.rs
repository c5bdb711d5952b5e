//! The catalogue of cards.
