package clinic

import (
	"errors"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/virga/virga/examples/clinic/api"
	"github.com/virga/virga/examples/clinic/devtoken"
	"github.com/virga/virga/httpapi"
)

var (
	day  = httpapi.LocalDate(time.Date(2020, 2, 29, 0, 0, 0, 0, time.UTC))
	jean = api.Contact{FirstName: "Jean", LastName: "Coleman", City: "Monona", Telephone: "6085552654"}
	rex  = api.Animal{Name: "Rex", Type: "dog", BirthDate: day}
)

// must returns the result of a call that has to succeed.
func must[T any](result T, err error) T {
	if err != nil {
		panic(err)
	}
	return result
}

func wantError(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("got the error %v, want %v", err, want)
	}
}

func TestFromRegistrationToRemoval(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, c *clinic) {
		ctx := t.Context()
		owners, visits := c.as(c.token("ada", "ADMIN"))

		created := must(owners.Create(ctx, jean))
		if created.Status != http.StatusCreated || created.Header.Get("Location") != "/owners/1" {
			t.Errorf("Create answers %d with %v", created.Status, created.Header)
		}
		moved := jean
		moved.City = "Zürich"
		owner := must(owners.Update(ctx, created.Body.ID, moved))
		pet := must(owners.AddPet(ctx, owner.ID, rex)).Body

		// Each of these two calls the other service, with ada's token.
		booking := api.Booking{PetID: pet.ID, Date: day, Reason: "rabies shot"}
		must(visits.Book(ctx, booking))
		record := must(owners.GetRecord(ctx, owner.ID))
		if record.Owner.Contact != moved || !slices.Equal(record.Pets, []api.Pet{{ID: 1, Animal: rex}}) ||
			!slices.Equal(record.Visits, []api.Visit{{ID: 1, Booking: booking, BookedBy: "ada"}}) {
			t.Errorf("the record is %+v", record)
		}

		c.visits.Kill()
		if record := must(owners.GetRecord(ctx, owner.ID)); !record.VisitsUnavailable || len(record.Pets) != 1 {
			t.Errorf("without the visits service, the record is %+v", record)
		}

		wantError(t, owners.Delete(ctx, owner.ID), nil)
		wantError(t, owners.Delete(ctx, owner.ID), api.ErrNoOwner)
		_, err := owners.GetPet(ctx, pet.ID)
		wantError(t, err, api.ErrNoPet)
	})
}

func TestPagesAreFilteredAndSorted(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, c *clinic) {
		owners, _ := c.as(c.token("sam", "STAFF"))
		for _, name := range []string{"Davis", "Black", "Dane", "Dale", "Dart"} {
			contact := jean
			contact.LastName = name
			must(owners.Create(t.Context(), contact))
		}
		second := httpapi.Pageable{Page: 1, Size: 3, Sort: []httpapi.Order{{Property: "lastName", Descending: true}}}
		page := must(owners.List(t.Context(), "Da", second))
		if len(page.Content) != 1 || page.Content[0].LastName != "Dale" || page.TotalElements != 4 {
			t.Errorf("the second page is %+v", page)
		}
	})
}

func TestWrongRequestsAreRefused(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, c *clinic) {
		ctx := t.Context()
		owners, visits := c.as(c.token("sam", "STAFF"))
		id := must(owners.Create(ctx, jean)).Body.ID

		wantInvalid := func(err error, want ...string) {
			t.Helper()
			if !slices.EqualFunc(httpapi.InvalidFields(err), want, func(e httpapi.FieldError, field string) bool { return e.Field == field }) {
				t.Errorf("got %v, want an error about %v", err, want)
			}
		}
		_, err := owners.Create(ctx, api.Contact{FirstName: " ", LastName: "Coleman", Telephone: "none"})
		wantInvalid(err, "firstName", "telephone")
		_, err = owners.AddPet(ctx, id, api.Animal{Name: "Rex", Type: "dog", BirthDate: httpapi.LocalDate(time.Now().AddDate(1, 0, 0))})
		wantInvalid(err, "birthDate")
		_, err = visits.Book(ctx, api.Booking{PetID: 7, Date: day})
		wantError(t, err, api.ErrNoPet)

		wantError(t, owners.Delete(ctx, id), httpapi.NewError(http.StatusForbidden, "", ""))
		for _, token := range []string{"", must(devtoken.Sign(t.TempDir(), "with another key", "ADMIN"))} {
			stranger, _ := c.as(token)
			_, err = stranger.Get(ctx, id)
			wantError(t, err, httpapi.NewError(http.StatusUnauthorized, "", ""))
		}
	})
}
