package gen

import (
	"errors"
	"fmt"
	"go/types"
	"mime"
	"net/http"
	"slices"
	"strings"

	"github.com/virga/virga/internal/transport/result"
)

// An answer describes a method's result, as result.ShapeOf does at run time.
type answer struct {
	kind       result.Kind
	isResponse bool
	data       types.Type // the body, or the data of an event
	Produces   string     // the media type, if a directive gives one
}

// answerOf takes nil for a method without a result. Its error completes a sentence
// about the result.
func answerOf(t types.Type, local *types.Package) (a answer, err error) {
	if a.isResponse = t != nil && isNamed(t, httpapiPath, "Response"); a.isResponse {
		t = typeArg(t, 0)
	}
	switch a.data = t; {
	case t == nil, types.Identical(t, types.NewStruct(nil, nil)):
		a.kind = result.None
	case isBasic(t, types.String):
		a.kind = result.Text
	case isBytes(t), isBytes(t.Underlying()) && hasMethod(t, "Headers") && !hasMethod(t, "MarshalJSON") && !hasMethod(t, "MarshalText"):
		a.kind = result.Bytes
	case isNamed(t, "io", "ReadCloser"):
		a.kind = result.Download
	case isNamed(t, "iter", "Seq2") && isError(typeArg(t, 1)):
		a.kind, a.data = result.Events, typeArg(t, 0)
		if isNamed(a.data, httpapiPath, "Event") {
			a.data = typeArg(a.data, 0)
		}
	case isNamed(t, "iter", "Seq"), isNamed(t, "iter", "Seq2"):
		return a, errors.New("is an iterator; for server-sent events, return iter.Seq2[T, error]")
	case isNamed(t, "io", "Reader"):
		return a, errors.New("is an io.Reader; for a download, return io.ReadCloser")
	}
	if a.kind != result.JSON && a.kind != result.Events {
		return a, nil
	}
	if inner := pointee(a.data); isNamed(inner, httpapiPath, "Response") || isNamed(inner, httpapiPath, "Event") {
		return a, fmt.Errorf("has %s in the wrong place; want httpapi.Response[T] or iter.Seq2[httpapi.Event[T], error]", typeName(a.data, local))
	}
	return a, checkJSON(a.data, local)
}

func typeArg(t types.Type, i int) types.Type { return types.Unalias(t).(*types.Named).TypeArgs().At(i) }

// mediaType returns the Content-Type of a successful response, without parameters.
func (a answer) mediaType() string {
	mediaType := a.Produces
	if mediaType == "" {
		mediaType = a.kind.MediaType()
	}
	mediaType, _, _ = strings.Cut(mediaType, ";")
	return mediaType
}

// Accept returns what a client must be told to ask for, or "".
func (a answer) Accept() string {
	if a.Produces == "" {
		return ""
	}
	// Spring writes an error in a type that the request accepts, or not at all.
	return a.mediaType() + ", application/json;q=0.1"
}

// setProduces reads a //virga:produces directive.
func (a *answer) setProduces(text string) error {
	mediaType, params, err := mime.ParseMediaType(text)
	switch charset := params["charset"]; {
	case err != nil || !strings.Contains(mediaType, "/") || strings.Contains(mediaType, "*"):
		return errors.New("want one media type, as in //virga:produces text/csv")
	case a.kind == result.None:
		return errors.New("the answer to this route has no body")
	case a.kind == result.Events && mediaType != a.kind.MediaType():
		return errors.New("an iterator is always sent as text/event-stream")
	case a.kind == result.JSON && !strings.HasSuffix(mediaType, "json"):
		return fmt.Errorf("the result is sent as JSON; for %s, return a string, a []byte or an io.ReadCloser", mediaType)
	case charset != "" && !strings.EqualFold(charset, "utf-8") && a.kind != result.Bytes && a.kind != result.Download:
		return fmt.Errorf("text is sent as UTF-8; for %s, return a []byte", charset)
	}
	a.Produces = mime.FormatMediaType(mediaType, params)
	return nil
}

func allowsBody(status int) bool {
	return status/100 == 2 && status != http.StatusNoContent && status != http.StatusResetContent
}

// checkStatuses gives the route its default status, and checks that the result fits.
func (m *method) checkStatuses() error {
	switch {
	case m.statuses != nil:
	case m.kind == result.None && m.verb != http.MethodHead && (m.Result == nil || m.isResponse):
		m.statuses = []int{http.StatusNoContent}
	default:
		m.statuses = []int{http.StatusOK}
	}
	switch {
	case !m.isResponse && (len(m.statuses) > 1 || m.statuses[0]/100 == 3):
		return fmt.Errorf("to answer with several statuses or a 3xx, %s must return an httpapi.Response", m.Name)
	case m.kind != result.None && (m.verb == http.MethodHead || !slices.ContainsFunc(m.statuses, allowsBody)):
		return fmt.Errorf("the answer to this route has no body, so %s can return only an error or an httpapi.Response[struct{}]", m.Name)
	}
	return nil
}
