package httpapi

import (
	"encoding/json"
	"errors"
	"net/http"
	"strings"
)

// A FieldError says what is wrong with one value of a request.
type FieldError struct {
	// Field is the value's name on the wire, such as pets[0].name. It is empty for
	// the body as a whole.
	Field string `json:"field"`
	// Rule is the rule that the value breaks, such as required or max. It is optional.
	Rule    string `json:"rule,omitempty"`
	Message string `json:"message"`
}

// FieldErrors is the error of a request that is not valid. A Validate method or a
// handler may return it. The caller gets a 400 with the code validation_failed and
// the list as its details, which [InvalidFields] reads.
type FieldErrors []FieldError

const validationFailed = "validation_failed"

func (fe FieldErrors) Error() string {
	texts := make([]string, len(fe))
	for i, e := range fe {
		texts[i] = strings.TrimPrefix(e.Field+": ", ": ") + e.Message
	}
	return strings.Join(texts, "; ")
}

// Unwrap returns the [*Error] that the caller gets.
func (fe FieldErrors) Unwrap() error {
	details, _ := json.Marshal(fe) // it holds only strings
	return &Error{Status: http.StatusBadRequest, Code: validationFailed, Message: fe.Error(), Details: details}
}

// InvalidFields returns the fields that a service refused in the call that failed
// with err, or nil if it failed for another reason.
func InvalidFields(err error) (fields FieldErrors) {
	if e, ok := errors.AsType[*Error](err); ok && e != nil && e.Code == validationFailed {
		_ = json.Unmarshal(e.Details, &fields) // another kind of server may send other details
	}
	return fields
}
