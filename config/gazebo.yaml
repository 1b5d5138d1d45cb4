# Gazebo's rgbd_camera sensor with <topic>rgbd_camera</topic>, through ros_gz_bridge:
#   ros2 run ros_gz_bridge parameter_bridge \
#     '/rgbd_camera/image@sensor_msgs/msg/Image[gz.msgs.Image' \
#     '/rgbd_camera/depth_image@sensor_msgs/msg/Image[gz.msgs.Image' \
#     '/rgbd_camera/camera_info@sensor_msgs/msg/CameraInfo[gz.msgs.CameraInfo' \
#     '/clock@rosgraph_msgs/msg/Clock[gz.msgs.Clock'
# The images must name an optical frame (z ahead, y down), not the camera's link: give it as the sensor's
# <frame_id> or, up to Harmonic, as <optical_frame_id> in its <camera>.
/**:
  ros__parameters:
    depth_topic: /rgbd_camera/depth_image
    colour_topic: /rgbd_camera/image
    use_sim_time: true
