package app;

import java.time.LocalDate;
import java.util.List;
import owners.ApiException;
import owners.api.OwnersApi;
import owners.model.Animal;
import owners.model.Contact;
import visits.api.VisitsApi;
import visits.model.Booking;

/** Calls each operation and prints what it reads. The arguments are the gateway's URL and two tokens. */
public class Main {
  public static void main(String[] args) throws Exception {
    OwnersApi admin = owners(args[0], args[1]), staff = owners(args[0], args[2]);
    var visitsClient = new visits.ApiClient().setBasePath(args[0]);
    visitsClient.setBearerToken(args[2]);
    var appointments = new VisitsApi(visitsClient);

    var created = staff.createWithHttpInfo(contact("Coleman"));
    print("created: %d %s", created.getStatusCode(), created.getHeaders().get("Location"));
    long id = created.getData().getId();
    staff.update(id, contact("Coleman").city("Zürich 猫"));
    print("updated: %s", staff.get(id).getCity());

    staff.create(contact("Dale"));
    staff.create(contact("Davis"));
    var page = staff.callList("Da", 0, 1, List.of("lastName,desc", "city"));
    print("page: %s number %d of %d, %d in all, last %s", page.getContent().stream().map(o -> o.getLastName()).toList(),
        page.getNumber(), page.getTotalPages(), page.getTotalElements(), page.getLast());

    long petId = staff.addPet(id, new Animal().name("Rex").type(Animal.TypeEnum.DOG).birthDate(LocalDate.of(2020, 2, 29))).getId();
    var pet = staff.getPet(petId);
    print("pet: %s %s %s", pet.getName(), pet.getType(), pet.getBirthDate());

    var visit = appointments.get(appointments.book(new Booking().petId(petId).date(LocalDate.of(2030, 1, 31)).reason("rabies shot")).getId());
    print("visit: %s, booked by %s", visit.getReason(), visit.getBookedBy());
    print("visits: %d", appointments.ofPets(List.of(petId, 99L)).size());
    var record = staff.getRecord(id);
    print("record: %s, %d pet, on %s, unavailable %s", record.getOwner().getLastName(), record.getPets().size(),
        record.getVisits().get(0).getDate(), record.getVisitsUnavailable());

    refused("invalid", () -> staff.create(contact(" ")));
    refused("as staff", () -> staff.delete(id));
    refused("without a token", () -> owners(args[0], null).get(id));
    print("deleted: %d", admin.deleteWithHttpInfo(id).getStatusCode());
    refused("gone", () -> admin.get(id));
    System.exit(0); // OkHttp's threads would keep the program running
  }

  static OwnersApi owners(String url, String token) {
    var client = new owners.ApiClient().setBasePath(url);
    client.setBearerToken(token);
    return new OwnersApi(client);
  }

  static Contact contact(String lastName) {
    return new Contact().firstName("Jean").lastName(lastName).telephone("6085552654");
  }

  interface Call {
    void run() throws ApiException;
  }

  static void refused(String label, Call call) throws Exception {
    try {
      call.run();
    } catch (ApiException e) {
      print("%s: %d %s", label, e.getCode(), owners.model.ApiError.fromJson(e.getResponseBody()).getCode());
    }
  }

  static void print(String format, Object... args) {
    System.out.println(format.formatted(args));
  }
}
