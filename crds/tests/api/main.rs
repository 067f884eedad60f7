mod generated;
mod reference;
mod validation;
