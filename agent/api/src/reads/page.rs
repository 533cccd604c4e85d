//! A finished reply, in a form that can be given to many.

use std::rc::Rc;

use actix_web::HttpResponse;
use actix_web::body::MessageBody;
use actix_web::http::StatusCode;
use actix_web::http::header::{HeaderName, HeaderValue};
use bytes::Bytes;
use troupe_state::acl::Bearer;

use crate::compress;
use crate::error::ApiError;
use crate::request::Request;

/// What a read shows follows from the state, the address and this.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Reader {
    bearer: Option<Bearer>,
    takes_gzip: bool,
}

impl Reader {
    pub fn of(request: &Request) -> Self {
        Self { bearer: request.bearer().cloned(), takes_gzip: request.takes_gzip }
    }
}

/// It holds no `HttpResponse`, which cannot be dropped while its thread is ending.
#[derive(Clone)]
pub struct Page(Rc<Parts>);

struct Parts {
    status: StatusCode,
    headers: Vec<(HeaderName, HeaderValue)>,
    body: Bytes,
}

impl Page {
    pub fn new(reader: &Reader, response: HttpResponse) -> Result<Self, ApiError> {
        let (head, body) = compress::if_wanted(reader.takes_gzip, response).into_parts();
        let body = body.try_into_bytes().map_err(|_| ApiError::internal("a stream cannot be shared"))?;
        let headers = head.headers().iter().map(|(name, value)| (name.clone(), value.clone())).collect();
        Ok(Self(Rc::new(Parts { status: head.status(), headers, body })))
    }

    pub fn size(&self) -> usize {
        self.0.body.len()
    }

    pub fn to_response(&self) -> HttpResponse {
        let mut response = HttpResponse::with_body(self.0.status, self.0.body.clone());
        self.0.headers.iter().cloned().for_each(|(name, value)| response.headers_mut().append(name, value));
        response.map_into_boxed_body()
    }
}
