// Package errtext says in plain words why a call failed, for those who watch a
// service from outside. It leaves out what an error may quote of a request or a
// response: bodies, queries and passwords.
package errtext

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/virga/virga/client"
	"github.com/virga/virga/httpapi"
	"github.com/virga/virga/internal/transport/outbound"
	"github.com/virga/virga/resilience"
)

// maxText bounds a text in bytes.
const maxText = 400

// Of describes err, and is empty if that is nil.
func Of(err error) string {
	if call, ok := errors.AsType[*client.Error](err); ok {
		err = call.Err
	}
	if answer, ok := errors.AsType[*httpapi.Error](err); ok {
		return Status(answer.Status)
	}
	switch {
	case err == nil:
		return ""
	case errors.Is(err, resilience.ErrOpen):
		return "the circuit was open, so nothing was tried"
	case errors.Is(err, resilience.ErrRejected):
		return "too many calls were already under way, so nothing was tried"
	case errors.Is(err, context.Canceled):
		return "the caller gave up"
	}
	if request, ok := errors.AsType[*url.Error](err); ok {
		err = request.Err
	}
	return Text(outbound.RootCause(err).Error())
}

// Status describes an answer that is a failure.
func Status(status int) string {
	return strings.TrimSpace(fmt.Sprintf("the service answered %d %s", status, http.StatusText(status)))
}

var (
	// An @ after both a slash and a question mark is in the query.
	userinfo = regexp.MustCompile(`://([^\s"/]*|[^\s"?]*)@`)
	query    = regexp.MustCompile(`(/[^\s"?]*)\?[^\s"]+`)
)

// Text returns text, shortened if need be, without the credentials and the
// queries of any URLs in it.
func Text(text string) string {
	if strings.Contains(text, "@") {
		text = userinfo.ReplaceAllString(text, "://")
	}
	if strings.Contains(text, "?") {
		text = query.ReplaceAllString(text, "$1")
	}
	if len(text) > maxText {
		text = text[:maxText] + "…"
	}
	return strings.ToValidUTF8(text, "")
}
