package dev.snowlease.hibernate;

import org.hibernate.binder.AttributeBinder;
import org.hibernate.boot.spi.MetadataBuildingContext;
import org.hibernate.mapping.Collection;
import org.hibernate.mapping.PersistentClass;
import org.hibernate.mapping.Property;
import org.hibernate.mapping.Table;

/** Refuses {@link SnowleaseId} where Hibernate would silently call no generator. It is public only for Hibernate. */
public final class HibernatePlacement implements AttributeBinder<SnowleaseId> {
  /** Hibernate makes one for each field. */
  public HibernatePlacement() { }

  @Override
  public void bind(SnowleaseId annotation, MetadataBuildingContext context, PersistentClass entity, Property field) {
    Table table = field.getValue().getTable();
    // An association's join table may be an entity's too.
    if (table == null || entity != null && entity.getTable() == table) {
      return;
    }
    for (Collection collection : context.getMetadataCollector().getCollectionBindings()) {
      if (collection.getCollectionTable() == table && !collection.isOneToMany()) {
        // Hibernate 7 fails while it wraps an Exception from here, and loses the message.
        throw new Error("snowlease cannot fill " + field.getName() + " in the element collection "
            + collection.getRole() + ": make the element an entity, or set the field from a Snowlease in code");
      }
    }
  }
}
