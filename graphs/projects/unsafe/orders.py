def total_spent(db, customer):
    query = f"SELECT SUM(cents) FROM orders WHERE customer = '{customer}' AND NOT refunded"
    return db.execute(query).fetchone()[0] or 0
