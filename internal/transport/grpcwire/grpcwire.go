// Package grpcwire has the conventions of gRPC that need none of its code: where
// an instance serves it, and how its status codes compare with HTTP's.
package grpcwire

import (
	"net/http"
	"strconv"

	"github.com/virga/virga/registry"
)

// The keys of an instance's metadata.
const (
	// PortKey is the one that grpc-spring's discovery client reads.
	PortKey = "gRPC_port"
	// SecureKey says whether that port speaks TLS, where the instance's own port differs.
	SecureKey = "gRPC_secure"
)

// portKeys adds grpc-spring's older key, and that of a Kubernetes port named grpc.
var portKeys = [...]string{PortKey, "gRPC.port", "port.grpc"}

// Endpoint returns the port on which inst serves gRPC, and whether it speaks TLS.
// Without metadata, they are those of HTTP.
func Endpoint(inst registry.Instance) (port int, secure bool) {
	secure = inst.Secure
	if text, ok := inst.Metadata[SecureKey]; ok {
		secure = text != "false"
	}
	for _, key := range portKeys {
		if text := inst.Metadata[key]; text != "" {
			if port, err := strconv.ParseUint(text, 10, 16); err == nil && port > 0 {
				return int(port), secure
			}
		}
	}
	return inst.Port, secure
}

// The status codes of gRPC.
const (
	ok uint32 = iota
	canceled
	unknown
	invalidArgument
	deadlineExceeded
	notFound
	alreadyExists
	permissionDenied
	resourceExhausted
	failedPrecondition
	aborted
	outOfRange
	unimplemented
	internal
	unavailable
	dataLoss
	unauthenticated
)

const statusClientLeft = 499

// statuses are those that google.rpc.Code gives.
var statuses = [...]int{
	ok: http.StatusOK, canceled: statusClientLeft, unknown: http.StatusInternalServerError,
	invalidArgument: http.StatusBadRequest, deadlineExceeded: http.StatusGatewayTimeout, notFound: http.StatusNotFound,
	alreadyExists: http.StatusConflict, permissionDenied: http.StatusForbidden, resourceExhausted: http.StatusTooManyRequests,
	failedPrecondition: http.StatusBadRequest, aborted: http.StatusConflict, outOfRange: http.StatusBadRequest,
	unimplemented: http.StatusNotImplemented, internal: http.StatusInternalServerError, unavailable: http.StatusServiceUnavailable,
	dataLoss: http.StatusInternalServerError, unauthenticated: http.StatusUnauthorized,
}

// HTTPStatus returns the HTTP equivalent of a gRPC status code.
func HTTPStatus(code uint32) int {
	if code >= uint32(len(statuses)) {
		return http.StatusInternalServerError
	}
	return statuses[code]
}

// Code returns the gRPC equivalent of an HTTP status of 400 or above.
func Code(status int) uint32 {
	switch status {
	case http.StatusBadRequest, http.StatusUnprocessableEntity:
		return invalidArgument
	case http.StatusUnauthorized:
		return unauthenticated
	case http.StatusForbidden:
		return permissionDenied
	case http.StatusNotFound:
		return notFound
	case http.StatusConflict:
		return aborted
	case http.StatusTooManyRequests, http.StatusRequestEntityTooLarge:
		return resourceExhausted
	case statusClientLeft:
		return canceled
	case http.StatusNotImplemented:
		return unimplemented
	case http.StatusBadGateway, http.StatusServiceUnavailable:
		return unavailable
	case http.StatusGatewayTimeout:
		return deadlineExceeded
	}
	if status < http.StatusInternalServerError {
		return failedPrecondition
	}
	return internal
}
