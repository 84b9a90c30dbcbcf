def total_spent(db, customer):
    query = "SELECT SUM(cents) FROM orders WHERE customer = ? AND NOT refunded"
    return db.execute(query, [customer]).fetchone()[0] or 0
