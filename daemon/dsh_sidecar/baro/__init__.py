"""What baro says and means. Pure, apart from `audit_log`: no await, clock, file or database."""
