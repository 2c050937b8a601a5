package springdoc

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"iter"
	"net/http"
	"strings"

	"github.com/google/uuid"

	"github.com/virga/virga/httpapi"
	"github.com/virga/virga/interop/springdoc/testdata/clinic"
	"github.com/virga/virga/service"
)

// twin returns the Go service that replaces the Java one. It checks nothing itself.
func twin() service.App {
	return service.App{Name: "clinic", Build: func(*service.Service) (http.Handler, error) {
		mux := http.NewServeMux()
		clinic.MountOwnerAPI(mux, owners{})
		clinic.MountVisitAPI(mux, visits{})
		return mux, nil
	}}
}

const ownerCount = 45

func owner(id int64, name string) clinic.Owner {
	return clinic.Owner{ID: &id, Name: name, Insured: new(false)}
}

// page names each owner after the request, as OwnerController does.
func page(name string, pageable httpapi.Pageable) httpapi.Page[clinic.Owner] {
	for _, order := range pageable.Sort {
		name += " " + order.Property + map[bool]string{false: "+", true: "-"}[order.Descending] + map[bool]string{true: "i"}[order.IgnoreCase]
	}
	var content []clinic.Owner
	for i := pageable.Offset(); i < ownerCount && len(content) < pageable.Size; i++ {
		content = append(content, owner(i+1, name))
	}
	return httpapi.NewPage(content, pageable, ownerCount)
}

// text prints an optional value as Java does.
func text[T any](v *T) string {
	if v == nil {
		return "null"
	}
	return fmt.Sprint(*v)
}

type owners struct{}

func (owners) List(_ context.Context, pageable httpapi.Pageable) (httpapi.Page[clinic.Owner], error) {
	return page("all", pageable), nil
}

func (owners) Search(_ context.Context, q clinic.SearchQuery, pageable httpapi.Pageable) (httpapi.Page[clinic.Owner], error) {
	return page(text(q.Name)+" "+cmp.Or(string(q.Species), "null")+" "+text(q.MinPets)+" "+text(q.Insured), pageable), nil
}

func (owners) Get(_ context.Context, id int64) (clinic.Owner, error) {
	if id > ownerCount {
		return clinic.Owner{}, httpapi.NewError(http.StatusNotFound, "", "")
	}
	return owner(id, "all"), nil
}

func (owners) Create(_ context.Context, o clinic.Owner) (httpapi.Response[clinic.Owner], error) {
	return httpapi.Created("/clinic/owners/46", o), nil
}

func (owners) Delete(context.Context, int64) error { return nil }

func (owners) Export(_ context.Context, tenant string, limit int32, species []clinic.PetSpecies) (string, error) {
	return fmt.Sprintf("%s,%d,%d\n", tenant, limit, len(species)), nil
}

type visits struct{}

func (visits) Replace(_ context.Context, _ uuid.UUID, v clinic.Visit) (clinic.Visit, error) {
	return v, nil
}

func (visits) List(_ context.Context, _ string, from httpapi.LocalDate, typ *string) ([]string, error) {
	return []string{from.String(), text(typ)}, nil
}

func (visits) Upload(_ context.Context, caption string, file httpapi.File) (string, error) {
	content, err := io.ReadAll(file.Content)
	return caption + ":" + string(content), err
}

func (visits) Download(_ context.Context, name string) (io.ReadCloser, error) {
	return io.NopCloser(strings.NewReader(name)), nil
}

func (visits) Remind(_ context.Context, text *string) (clinic.Reminder, error) {
	return clinic.Reminder{Text: text}, nil
}

func (visits) Reminders(context.Context) (iter.Seq2[clinic.Reminder, error], error) {
	return func(yield func(clinic.Reminder, error) bool) {
		_ = yield(clinic.Reminder{Text: new("first")}, nil) && yield(clinic.Reminder{Text: new("second")}, nil)
	}, nil
}

func (visits) NamedReminders(context.Context) (iter.Seq2[httpapi.Event[string], error], error) {
	return func(yield func(httpapi.Event[string], error) bool) {
		yield(httpapi.Event[string]{ID: "1", Name: "due", Data: `{"text":"first"}`}, nil)
	}, nil
}
