use std::fmt::Display;

use actix_web::HttpResponse;
use actix_web::http::StatusCode;
use actix_web::http::header::{ContentType, X_CONTENT_TYPE_OPTIONS};
use troupe_keyring::KeyError;
use troupe_model::filter::FilterError;
use troupe_server::{Unavailable, WriteError};
use troupe_state::Refusal;
use troupe_state::acl::Denial;

pub type Reply = Result<HttpResponse, ApiError>;

/// A status, and the cause in plain text.
#[derive(Debug, Clone)]
pub struct ApiError {
    pub status: StatusCode,
    pub message: String,
}

impl ApiError {
    pub fn new(status: StatusCode, message: impl Display) -> Self {
        Self { status, message: message.to_string() }
    }

    pub fn bad_request(message: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub fn not_found(what: impl Display) -> Self {
        Self::new(StatusCode::NOT_FOUND, format!("{what} not found"))
    }

    pub fn denied(what_it_takes: impl Display) -> Self {
        Self::new(StatusCode::FORBIDDEN, format!("Permission denied: this needs {what_it_takes}"))
    }

    pub fn internal(message: impl Display) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, message)
    }

    pub fn into_response(self) -> HttpResponse {
        let mut response = HttpResponse::build(self.status);
        // The message may quote a user's text, which no browser may take for a page.
        response.insert_header(ContentType::plaintext()).insert_header((X_CONTENT_TYPE_OPTIONS, "nosniff"));
        response.body(self.message)
    }
}

impl From<FilterError> for ApiError {
    fn from(error: FilterError) -> Self {
        Self::bad_request(error)
    }
}

impl From<Denial> for ApiError {
    fn from(denial: Denial) -> Self {
        Self::new(StatusCode::FORBIDDEN, format!("Permission denied: {denial}"))
    }
}

impl From<KeyError> for ApiError {
    fn from(error: KeyError) -> Self {
        if let KeyError::Write(error) = error { error.into() } else { Self::internal(error) }
    }
}

impl From<Refusal> for ApiError {
    fn from(refusal: Refusal) -> Self {
        let status = match refusal {
            Refusal::NotFound(_) => StatusCode::NOT_FOUND,
            Refusal::Invalid(_) => StatusCode::BAD_REQUEST,
            Refusal::Conflict(_) => StatusCode::CONFLICT,
        };
        Self::new(status, refusal)
    }
}

impl From<Unavailable> for ApiError {
    fn from(error: Unavailable) -> Self {
        Self::internal(error)
    }
}

impl From<WriteError> for ApiError {
    fn from(error: WriteError) -> Self {
        match error {
            WriteError::Refused(refusal) => refusal.into(),
            WriteError::Unavailable(error) => error.into(),
        }
    }
}
