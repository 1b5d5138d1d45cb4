"""The node. This is the only code that imports rclpy or message packages."""
