package apps.jpa;

import dev.snowlease.hibernate.SnowleaseId;
import jakarta.persistence.Entity;
import jakarta.persistence.Id;
import jakarta.persistence.MappedSuperclass;

/** An entity for each way to use the annotation. */
public final class Entities {
  private Entities() { }

  /** The type of a key is often left to subclasses. */
  @MappedSuperclass
  public static class Base<K> {
    @Id
    @SnowleaseId
    public K id;
  }

  /** A snowflake as a number. */
  @Entity(name = "Parcel")
  public static class Parcel extends Base<Long> { }

  /** A snowflake as text. */
  @Entity(name = "Note")
  public static class Note extends Base<String> { }

  /** A sequence's value as a primitive, through a getter. */
  @Entity(name = "Invoice")
  public static class Invoice {
    private long id;

    /** Hibernate reads the annotations here. */
    @Id
    @SnowleaseId(sequence = "invoices")
    public long getId() {
      return id;
    }

    void setId(long id) {
      this.id = id;
    }
  }

  /** A serial. */
  @Entity(name = "Ticket")
  public static class Ticket {
    @Id
    @SnowleaseId(sequence = "tickets")
    public String id;
  }
}
