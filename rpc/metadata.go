package rpc

import (
	"context"
	"net/http"

	"google.golang.org/grpc/metadata"
)

// toHeader returns md with the keys that package http would give it. It shares the values.
func toHeader(md metadata.MD) http.Header {
	header := make(http.Header, len(md))
	for key, values := range md {
		header[http.CanonicalHeaderKey(key)] = values
	}
	return header
}

// outgoingHeader returns a copy of the metadata that the caller has put in ctx, or nil.
func outgoingHeader(ctx context.Context) http.Header {
	if md, ok := metadata.FromOutgoingContext(ctx); ok {
		return toHeader(md)
	}
	return nil
}

// withHeader returns ctx with header in place of its outgoing metadata. header holds all
// of that metadata, so if it is empty there is none to replace.
func withHeader(ctx context.Context, header http.Header) context.Context {
	if len(header) == 0 {
		return ctx
	}
	md := make(metadata.MD, len(header))
	for key, values := range header {
		md.Set(key, values...)
	}
	return metadata.NewOutgoingContext(ctx, md)
}
